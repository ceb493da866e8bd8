"""`doctor`'s checks of the sandbox. Each is made by running something in one."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from cruxd.config import Config, Project
from cruxd.host.runs.starting import environment
from cruxd.host.sandbox import confining, trials
from cruxd.host.setup import projects
from cruxd.host.setup.doctor import Check
from cruxd.system import children
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import bubblewrap
from cruxd.system.text import one_line

_SETUP_PATIENCE = 900


def checks(state: Path, config: Config, daemon_env: Mapping[str, str]) -> Iterator[Check]:
    repos = projects.known(state, config.repos())
    usual = _sandbox(state, config.with_cli(""), daemon_env)
    yield usual
    for slug, repo in sorted(repos.items()):
        project = config.with_cli(slug)
        own = _sandbox(state, project, daemon_env) if slug in config.projects else usual
        found = [own] if own != usual else []
        if project.sandbox and own.status != "fail":
            found += [*_paths(project), *_setup(state, config.project(slug), repo)]
        yield from (check._replace(name=f"{slug}: {check.name}") for check in found)


def _sandbox(state: Path, project: Project, daemon_env: Mapping[str, str]) -> Check:
    if not project.sandbox:
        detail = "it is off, so a worker's tests run with all of your rights"
        return Check("sandbox", "note", detail, "Remove `sandbox = false` to confine them.")
    if trouble := bubblewrap.trouble():
        return Check("sandbox", "fail", *trouble.split("\n", 1))
    env = environment.of_daemon(daemon_env, project)
    name, *arguments = project.command
    program = shutil.which(os.path.expanduser(name), path=env.get("PATH", os.defpath))
    argv = [program, *arguments, "--version"] if program else ["true"]
    command = children.Command(argv, "/", env)
    access = confining.AgentAccess(programs=argv[:1], arguments=arguments)
    try:
        confined = confining.confine(state, project, command, [], agent=access)
        inside = children.run(confined, timeout=20)
        # A program that fails outside as well is the concern of another check.
        if not inside.status or children.run(command, timeout=20).status:
            return Check("sandbox", "ok", "bubblewrap confines workers, setup and tests")
        said = (inside.stderr or inside.stdout).decode(errors="replace")
    except (OSError, Refusal) as error:
        said = str(error)
    fix = "Add the paths that it needs to worker.read."
    return Check("sandbox", "fail", f"{name} does not start in it: {one_line(said, 200)}", fix)


def _paths(project: Project) -> Iterator[Check]:
    if gone := [path for path in (*project.read, *project.write) if not os.path.exists(path)]:
        fix = "Create them, or correct `read` and `write`."
        yield Check("paths", "warn", f"the sandbox cannot be given {', '.join(gone)}", fix)


def _setup(state: Path, project: Project, repo: Path) -> Iterator[Check]:
    if not (project.setup and trials.can_try(repo)):
        return
    timeout = min(project.timeout or _SETUP_PATIENCE, _SETUP_PATIENCE)
    try:
        failure, hosts = trials.run(
            state, project.model_copy(update={"timeout": timeout}), repo, ""
        )
    except Refusal as refusal:
        failure, hosts = str(refusal), []
    if not failure:
        yield Check("setup", "ok", f"`{project.setup}` passes in the sandbox")
        return
    first, *rest = failure.splitlines()
    fix = f"Allow {', '.join(hosts)}: `cruxd init` in {repo} does so." if hosts else None
    detail = one_line(" ".join([first, *rest[-3:]]), 400)
    yield Check("setup", "fail", detail, fix or f"Correct projects.{project.slug}.setup.")
