"""Turns an assignment into a launch. Commands, paths and permissions are all this host's own."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from cruxd.agents.interface import Agent, Request
from cruxd.config import Config, Project, command_key
from cruxd.contract import access
from cruxd.host.branches import project_setup
from cruxd.host.leads import briefs
from cruxd.host.messages import inbox
from cruxd.host.places import repo_of
from cruxd.host.runs.ending.stopping import MARKS
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.starting import briefing, environment, placing, scopes
from cruxd.host.runs.starting.keeper import Launch
from cruxd.host.sandbox import allowances, confining, launching
from cruxd.protocol.hosts.polling import Assignment
from cruxd.system import children, paths
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import bubblewrap


def timeout_of(config: Config, assignment: Assignment) -> float:
    asked = assignment.options.timeout
    return config.project(assignment.project).timeout if asked is None else asked


def plan(
    state: Path, config: Config, assignment: Assignment, here: Path | None
) -> tuple[Spec, Launch]:
    """Makes the worktree if one is due. `here` is a foreground supervisor's folder."""
    folder, agent = RunFolder(state, assignment.run), config.agent(assignment.cli)
    project = _settings(state, config, assignment, foreground=here is not None)
    env = _environment(state, config, project, assignment, foreground=here is not None)
    assignment = briefing.afresh_if_moved(state, config, assignment)
    _require_program(agent, project, env)
    place = placing.place(state, config, assignment, here)
    assignment = briefing.afresh_if_expired(state, assignment)
    # This may rewrite a lead's brief, which must then be older than the spec, so it comes first.
    prompt, rules, mark = briefing.of_run(folder, config, project, assignment, place)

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
    argv = [*project.argv, *invocation.arguments]
    command = children.Command(argv, Path(invocation.start_in or place.workdir), invocation.env)
    for path in invocation.folders:
        os.makedirs(path, 0o700, exist_ok=True)
    spent = assignment.spent
    if spent and agent.restarts_its_cost(partial(_ask, project, env)):
        spent = 0

    timeout = timeout_of(config, assignment)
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
        list(command.argv), command.env, str(command.cwd), prompt, setup, scope, invocation.files
    )


def _settings(state: Path, config: Config, assignment: Assignment, *, foreground: bool) -> Project:
    project = config.with_cli(assignment.project, assignment.cli)
    if assignment.item is not None and assignment.allowance:
        allowances.remember(state, assignment.item, assignment.allowance)
        project = allowances.for_thread(state, project, assignment.item)
    if project.sandbox and foreground and bubblewrap.trouble():
        # `supervise` has warned the user that this run goes without a sandbox.
        return project.model_copy(update={"sandbox": False})
    if project.sandbox:
        confining.require()
    return project


def _environment(
    state: Path, config: Config, project: Project, assignment: Assignment, *, foreground: bool
) -> dict[str, str]:
    if foreground:
        env = environment.of_caller(os.environ, config, project)
    else:
        inherited = environment.without_forge_tokens(os.environ, config, project)
        env = environment.of_daemon(inherited, project)
    env |= MARKS.variable(assignment.run)
    env |= {"CRUX_RUN": assignment.run, "CRUX_RUN_TOKEN": assignment.token}
    if assignment.item is not None:
        env["CRUX_ITEM"] = str(assignment.item)
    env["PATH"] = f"{state / 'bin'}:{env.get('PATH', os.defpath)}"
    return env


def _require_program(agent: Agent, project: Project, env: Mapping[str, str]) -> None:
    program = project.argv[0]
    if "/" not in program and not shutil.which(program, path=env["PATH"]):
        raise Refusal(
            f"{program} is not on the worker's PATH. Install {agent.product}, or set "
            f"{command_key(project.cli)} in {paths.config_file()}."
        )


def _access(state: Path, assignment: Assignment, project: Project) -> access.Access:
    if assignment.kind == "lead":
        return briefs.lead_access(state, assignment.project)
    if briefing.is_worker(assignment):
        return access.of_editor(assignment.kind, project.test)
    return access.of_reader(assignment.kind)


def _ask(project: Project, env: Mapping[str, str], arguments: list[str]) -> str:
    """What the agent CLI prints. If it cannot be run, the launch itself will say why."""
    return children.output_of(children.Command([*project.argv, *arguments], "/", env), timeout=20)
