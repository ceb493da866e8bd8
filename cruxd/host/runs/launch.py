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
from cruxd.host.branches import joining, project_setup, spares, worktrees
from cruxd.host.branches.repository import Repository
from cruxd.host.leads import briefs
from cruxd.host.messages import inbox
from cruxd.host.runs import briefing, environment, scopes
from cruxd.host.runs.briefing import Briefing
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.keeper import Launch
from cruxd.host.runs.stopping import MARKS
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


def _place(state: Path, config: Config, job: Assignment, here: Path | None) -> Place:
    if job.in_place:
        before = job.resume_run and RunFolder(state, job.resume_run).spec()
        if before and before.workdir and os.path.isdir(before.workdir):
            # An agent CLI may find a conversation only from the folder in which it began.
            return Place(Path(before.workdir))
        return Place(here or repo_of(state, config, job.project))
    repo = repo_of(state, config, job.project)
    if job.item is None or not (job.has_worktree or git.nearest_checkout(repo)):
        return Place(repo)
    home, path = Repository(repo), worktree_path(state, job.project, job.item)
    branch, options = home.branch_of(job.item), job.options
    # Starting afresh means the base that the thread had, unless another is named.
    usual = None if job.has_worktree else config.project(job.project).base or options.trunk
    start = options.base or usual
    if start and options.also and not job.has_worktree:
        start = joining.joined(home, start, options.also)
    base = worktrees.ensure(
        repo,
        path,
        branch,
        start,
        ours=job.has_worktree,
        trunk=options.trunk,
        attempt=options.attempt,
    )
    if not (here or job.has_worktree):
        spares.replenish_soon(repo, path.resolve())
    return Place(home.folder_in(path), branch, base)


def _access(state: Path, job: Assignment, project: Project) -> access.Access:
    """Leads and reviewers only read. So does a run with no thread: it is in the user's checkout."""
    if job.kind == "lead":
        return briefs.lead_access(state, job.project)
    if job.kind in access.EDITORS and job.item is not None:
        return access.of_editor(job.kind, project.test)
    return access.of_reader(job.kind)


def _lead_brief(state: Path, config: Config, job: Assignment, repo: Path) -> str:
    """A lead gets its whole brief, unless its conversation has already heard the current text."""
    text = briefs.refresh(state, config, job.project, repo, native=True)
    path = briefs.path_of(state, job.project)
    if not (job.resume and job.resume_run):
        return text
    before = RunFolder(state, job.resume_run)
    spec, outcome = before.spec(), before.outcome()
    if spec and outcome and outcome.ending == "reported" and path.stat().st_ctime < spec.at:
        # The path lets the lead read its brief again if compaction has dropped it.
        return f"Your brief, {path}, still holds."
    return f"This is your brief as it now stands. It replaces any earlier one.\n\n{text}"


def _has_moved(state: Path, config: Config, job: Assignment) -> bool:
    before = job.resume_run and RunFolder(state, job.resume_run).spec()
    return bool(before and before.workdir != str(repo_of(state, config, job.project)))


def _brief(
    folder: RunFolder, config: Config, project: Project, job: Assignment, place: Place
) -> Briefing:
    if job.kind == "lead":
        return Briefing(f"{_lead_brief(folder.state, config, job, place.workdir)}\n\n{job.brief}")
    if job.kind in access.EDITORS and job.item is not None:
        agent, worktree = config.agent(job.cli), place.branch is not None
        return briefing.of_worker(folder, job, agent, project, worktree=worktree)
    return Briefing(job.brief)


def _ask(command: list[str], env: Mapping[str, str], arguments: list[str]) -> str:
    """What the agent CLI prints. If it cannot be run, the launch itself will say why."""
    with suppress(OSError):
        asked = children.Command([*command, *arguments], Path("/"), env)
        return children.run(asked, timeout=20).stdout.decode(errors="replace")
    return ""


def plan(state: Path, config: Config, job: Assignment, here: Path | None) -> tuple[Spec, Launch]:
    """Makes the worktree if one is due. `here` is a foreground supervisor's folder."""
    agent, project = config.agent(job.cli), config.with_cli(job.project, job.cli)
    if job.item is not None and job.allowance:
        allowances.remember(state, job.item, job.allowance)
        project = allowances.for_thread(state, project, job.item)
    if project.sandbox and here and bubblewrap.trouble():
        project = project.model_copy(update={"sandbox": False})  # `supervise` has said so.
    if project.sandbox:
        confining.require()
    inherit = environment.of_caller if here else environment.of_daemon
    env = inherit(
        environment.without_forge_tokens(os.environ, config, project), project
    ) | MARKS.variable(job.run)
    env |= {"CRUX_RUN": job.run, "CRUX_RUN_TOKEN": job.token}
    env |= {} if job.item is None else {"CRUX_ITEM": str(job.item)}
    env["PATH"] = f"{state / 'bin'}:{env.get('PATH', os.defpath)}"

    if job.kind == "lead" and _has_moved(state, config, job):
        # The repo is in a new folder, to which the lead's conversation cannot follow it.
        job = job.model_copy(update={"resume": None, "resume_run": None, "spent": 0})
    program = os.path.expanduser(project.command[0])
    if "/" not in program and not shutil.which(program, path=env["PATH"]):
        raise Refusal(
            f"{program} is not on the worker's PATH. Install {agent.product}, or set "
            f"{command_key(job.cli)} in {paths.config_file()}."
        )
    try:
        place = _place(state, config, job, here)
    except Refusal as refusal:
        raise NoPlace(str(refusal)) from None
    folder = RunFolder(state, job.run)
    job = briefing.afresh_if_expired(folder, job)
    # This may rewrite a lead's brief, whose time `_lead_brief` compares with that of the spec.
    text, rules, mark = _brief(folder, config, project, job, place)
    may, mailbox = _access(state, job, project), None
    if mark:
        mailbox = str(inbox.prepare(folder))
        may = replace(may, folders=(*may.folders, os.path.realpath(mailbox)))
    request = Request(
        settings=project,
        access=may,
        env=env,
        workdir=str(place.workdir),
        folder=str(folder.path / "agent"),
        resume=job.resume,
        model=job.options.model or project.model,
        budget_usd=job.options.budget_usd or project.budget_usd,
        inbox=mailbox,
        rules=rules,
        sandboxed=project.sandbox,
        wants_windows=config.limits.reserve > 0,
        repo=str(repo_of(state, config, job.project)) if place.branch else None,
    )
    invocation = agent.headless(request)
    argv = [program, *project.command[1:], *invocation.arguments]
    command = children.Command(argv, Path(invocation.start_in or place.workdir), invocation.env)
    for path in invocation.folders:
        os.makedirs(path, 0o700, exist_ok=True)
    spent = job.spent
    if spent and agent.restarts_its_cost(partial(_ask, [program, *project.command[1:]], env)):
        spent = 0
    timeout = project.timeout if job.options.timeout is None else job.options.timeout
    wrap: project_setup.Wrap = list
    if project.sandbox:
        command, wrap = launching.confine(
            folder, project, agent, request, invocation, command, timeout
        )
    setup = project_setup.script(project, place.workdir, wrap) if place.branch else None
    scope = scopes.properties(project)

    spec = Spec.now(
        job.run,
        job.item,
        kind=job.kind,
        project=job.project,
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
        afresh=bool(job.afresh and not job.resume),
        mark=mark,
        letters=tuple(letter.id for letter in job.letters),
        withheld=environment.withheld(agent, os.environ, env),
        workdir=str(place.workdir),
        branch=place.branch,
        base=place.base,
    )
    return spec, Launch(
        list(command.argv), command.env, str(command.cwd), text, setup, scope, invocation.files
    )
