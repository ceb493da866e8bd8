"""Turns an assignment into a launch. Commands, paths and permissions are all this host's own."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cruxd.agents.interface import Request
from cruxd.config import Config, Project, command_key
from cruxd.contract import access
from cruxd.host.branches import project_setup
from cruxd.host.branches.making import joining, spares, worktrees
from cruxd.host.branches.repository import Repository
from cruxd.host.leads import briefs
from cruxd.host.messages import inbox
from cruxd.host.runs.ending.stopping import MARKS
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.starting import briefing, environment, scopes
from cruxd.host.runs.starting.briefing import Briefing
from cruxd.host.runs.starting.keeper import Launch
from cruxd.host.sandbox import allowances, confining, launching
from cruxd.host.setup import projects
from cruxd.protocol.hosts.polling import Assignment
from cruxd.system import children, git, paths
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import bubblewrap


@dataclass(frozen=True)
class Place:
    workdir: Path
    branch: str | None = None
    base: str | None = None


class NoPlace(Refusal):
    """The project's folder is gone, or no worktree could be made of it."""


def worktree_path(state: Path, project: str, item: int) -> Path:
    return state / "worktrees" / project / str(item)


def repo_of(state: Path, config: Config, project: str) -> Path:
    repo = projects.known(state, config.repos()).get(project)
    if not repo:
        raise Refusal(f"This host has no folder for {project}. Run `cruxd init` in its repo.")
    if not repo.is_dir():
        raise Refusal(
            f"The folder of {project}, {repo}, is gone.\n"
            f"Restore it, or set projects.{project}.repo in {paths.config_file()}."
        )
    return repo


def _place(state: Path, config: Config, assignment: Assignment, here: Path | None) -> Place:
    if assignment.in_place:
        before = assignment.resume_run and RunFolder(state, assignment.resume_run).spec()
        if before and before.workdir and os.path.isdir(before.workdir):
            # An agent CLI may find a conversation only from the folder in which it began.
            return Place(Path(before.workdir))
        return Place(here or repo_of(state, config, assignment.project))
    repo = repo_of(state, config, assignment.project)
    if assignment.item is None or not (assignment.has_worktree or git.nearest_checkout(repo)):
        return Place(repo)
    home, path = Repository(repo), worktree_path(state, assignment.project, assignment.item)
    branch, options = home.branch_of(assignment.item), assignment.options
    # Starting afresh means the base that the thread had, unless another is named.
    usual = (
        None
        if assignment.has_worktree
        else config.project(assignment.project).base or options.trunk
    )
    start = options.base or usual
    if start and options.also and not assignment.has_worktree:
        start = joining.joined(home, start, options.also)
    base = worktrees.ensure(
        repo,
        path,
        branch,
        start,
        ours=assignment.has_worktree,
        trunk=options.trunk,
        attempt=options.attempt,
    )
    if not (here or assignment.has_worktree):
        spares.replenish_soon(repo, path.resolve())
    return Place(home.folder_in(path), branch, base)


def _access(state: Path, assignment: Assignment, project: Project) -> access.Access:
    """Leads and reviewers only read. So does a run with no thread: it is in the user's checkout."""
    if assignment.kind == "lead":
        return briefs.lead_access(state, assignment.project)
    if assignment.kind in access.EDITORS and assignment.item is not None:
        return access.of_editor(assignment.kind, project.test)
    return access.of_reader(assignment.kind)


def _lead_brief(state: Path, config: Config, assignment: Assignment, repo: Path) -> str:
    """A lead gets its whole brief, unless its conversation has already heard the current text."""
    text = briefs.refresh(state, config, assignment.project, repo, native=True)
    path = briefs.path_of(state, assignment.project)
    if not (assignment.resume and assignment.resume_run):
        return text
    before = RunFolder(state, assignment.resume_run)
    spec, outcome = before.spec(), before.outcome()
    if spec and outcome and outcome.ending == "reported" and path.stat().st_ctime < spec.at:
        # The path lets the lead read its brief again if compaction has dropped it.
        return f"Your brief, {path}, still holds."
    return f"This is your brief as it now stands. It replaces any earlier one.\n\n{text}"


def _has_moved(state: Path, config: Config, assignment: Assignment) -> bool:
    before = assignment.resume_run and RunFolder(state, assignment.resume_run).spec()
    return bool(before and before.workdir != str(repo_of(state, config, assignment.project)))


def _brief(
    folder: RunFolder, config: Config, project: Project, assignment: Assignment, place: Place
) -> Briefing:
    if assignment.kind == "lead":
        return Briefing(
            f"{_lead_brief(folder.state, config, assignment, place.workdir)}\n\n{assignment.brief}"
        )
    if assignment.kind in access.EDITORS and assignment.item is not None:
        agent, worktree = config.agent(assignment.cli), place.branch is not None
        return briefing.of_worker(folder, assignment, agent, project, worktree=worktree)
    return Briefing(assignment.brief)


def _ask(command: list[str], env: Mapping[str, str], arguments: list[str]) -> str:
    """What the agent CLI prints. If it cannot be run, the launch itself will say why."""
    with suppress(OSError):
        asked = children.Command([*command, *arguments], Path("/"), env)
        return children.run(asked, timeout=20).stdout.decode(errors="replace")
    return ""


def plan(
    state: Path, config: Config, assignment: Assignment, here: Path | None
) -> tuple[Spec, Launch]:
    """Makes the worktree if one is due. `here` is a foreground supervisor's folder."""
    agent, project = (
        config.agent(assignment.cli),
        config.with_cli(assignment.project, assignment.cli),
    )
    if assignment.item is not None and assignment.allowance:
        allowances.remember(state, assignment.item, assignment.allowance)
        project = allowances.for_thread(state, project, assignment.item)
    if project.sandbox and here and bubblewrap.trouble():
        project = project.model_copy(update={"sandbox": False})  # `supervise` has said so.
    if project.sandbox:
        confining.require()
    inherit = environment.of_caller if here else environment.of_daemon
    env = inherit(
        environment.without_forge_tokens(os.environ, config, project), project
    ) | MARKS.variable(assignment.run)
    env |= {"CRUX_RUN": assignment.run, "CRUX_RUN_TOKEN": assignment.token}
    env |= {} if assignment.item is None else {"CRUX_ITEM": str(assignment.item)}
    env["PATH"] = f"{state / 'bin'}:{env.get('PATH', os.defpath)}"

    if assignment.kind == "lead" and _has_moved(state, config, assignment):
        # The repo is in a new folder, to which the lead's conversation cannot follow it.
        assignment = assignment.model_copy(update={"resume": None, "resume_run": None, "spent": 0})
    program = os.path.expanduser(project.command[0])
    if "/" not in program and not shutil.which(program, path=env["PATH"]):
        raise Refusal(
            f"{program} is not on the worker's PATH. Install {agent.product}, or set "
            f"{command_key(assignment.cli)} in {paths.config_file()}."
        )
    try:
        place = _place(state, config, assignment, here)
    except Refusal as refusal:
        raise NoPlace(str(refusal)) from None
    folder = RunFolder(state, assignment.run)
    assignment = briefing.afresh_if_expired(folder, assignment)
    # This may rewrite a lead's brief, whose time `_lead_brief` compares with that of the spec.
    text, rules, mark = _brief(folder, config, project, assignment, place)
    may, mailbox = _access(state, assignment, project), None
    if mark:
        mailbox = str(inbox.prepare(folder))
        may = replace(may, folders=(*may.folders, os.path.realpath(mailbox)))
    request = Request(
        settings=project,
        access=may,
        env=env,
        workdir=str(place.workdir),
        folder=str(folder.path / "agent"),
        resume=assignment.resume,
        model=assignment.options.model or project.model,
        budget_usd=assignment.options.budget_usd or project.budget_usd,
        inbox=mailbox,
        rules=rules,
        sandboxed=project.sandbox,
        wants_windows=config.limits.reserve > 0,
        repo=str(repo_of(state, config, assignment.project)) if place.branch else None,
    )
    invocation = agent.headless(request)
    argv = [program, *project.command[1:], *invocation.arguments]
    command = children.Command(argv, Path(invocation.start_in or place.workdir), invocation.env)
    for path in invocation.folders:
        os.makedirs(path, 0o700, exist_ok=True)
    spent = assignment.spent
    if spent and agent.restarts_its_cost(partial(_ask, [program, *project.command[1:]], env)):
        spent = 0
    timeout = project.timeout if assignment.options.timeout is None else assignment.options.timeout
    wrap: project_setup.Wrap = list
    if project.sandbox:
        command, wrap = launching.confine(
            folder, project, agent, request, invocation, command, timeout
        )
    setup = project_setup.script(project, place.workdir, wrap) if place.branch else None
    scope = scopes.properties(project)

    spec = Spec.now(
        assignment.run,
        assignment.item,
        kind=assignment.kind,
        project=assignment.project,
        timeout=timeout,
        linger=project.linger,
        cli=agent.name,
        protocol=agent.protocol,
        session_id=invocation.session_id,
        transcripts=invocation.transcripts,
        likely_transcript=invocation.likely_transcript,
        spent=spent,
        resume_env=invocation.resume_env,
        model=invocation.model or request.model,
        budget_usd=request.budget_usd,
        afresh=bool(assignment.afresh and not assignment.resume),
        mark=mark,
        letters=tuple(letter.id for letter in assignment.letters),
        withheld=environment.withheld(agent, os.environ, env),
        workdir=str(place.workdir),
        branch=place.branch,
        base=place.base,
    )
    return spec, Launch(
        list(command.argv), command.env, str(command.cwd), text, setup, scope, invocation.files
    )
