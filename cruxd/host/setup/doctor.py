"""Finds out what a worker of this host would really get, by trying it in a worker's environment."""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from cruxd.agents.interface import Agent
from cruxd.config import Config, Project, command_key
from cruxd.host.runs.starting import environment
from cruxd.host.setup import projects, signing
from cruxd.system import children, paths
from cruxd.system.text import one_line


class Check(NamedTuple):
    name: str
    status: Literal["ok", "note", "warn", "fail"]
    detail: str
    fix: str | None = None


def of_workers(
    state: Path, config: Config, daemon_env: Mapping[str, str], logged_out: Collection[str]
) -> Iterator[Check]:
    """The checks of `[worker]`, and then those of each project that come out differently.

    `logged_out` names the CLIs whose last run here failed for its login.
    """
    agents: dict[str, list[Check]] = {}

    def checks(slug: str, folder: Path) -> list[Check]:
        """Those of the project's own CLI, and of each other that its runs may be given to."""
        project = config.with_cli(slug)
        others = (*project.clis_by_kind().values(), *project.fallback, *config.clis)
        return [
            *of_cli(project, folder),
            _git_identity(project, environment.of_daemon(daemon_env, project), folder),
            *(
                check._replace(name=f"{cli} {check.name}")
                for cli in dict.fromkeys(others)
                if cli != project.cli
                for check in of_cli(config.with_cli(slug, cli), folder)
            ),
        ]

    def of_cli(project: Project, folder: Path) -> list[Check]:
        agent, env = config.agent(project.cli), environment.of_daemon(daemon_env, project)
        # Only a repo with settings of its own can change who pays, and each trial takes a second.
        files = [folder / name for name in agent.variables.files if (folder / name).is_file()]
        if (key := repr((project.cli, project.command, env, files))) not in agents:
            found = _agent(agent, project, env, folder if files else state, files)
            agents[key] = [_untried(check, agent, agent.name in logged_out) for check in found]
        return [
            *agents[key],
            *_variables(agent, project, env, daemon_env),
            _permissions(agent, project, env),
        ]

    usual = checks("", Path("/"))
    yield from usual
    for slug, repo in sorted(projects.known(state, config.repos()).items()):
        if repo.is_dir():
            own = [check for check in checks(slug, repo) if check not in usual]
        else:
            fix = f"Restore it, or set projects.{slug}.repo."
            own = [Check("folder", "warn", f"{repo} is gone", fix)]
        yield from (check._replace(name=f"{slug}: {check.name}") for check in own)


def _try(command: list[str], env: Mapping[str, str], folder: Path) -> tuple[bool, str]:
    """Runs a command, and returns whether it passed and what it printed."""
    try:
        done = children.run(children.Command(command, folder, env), timeout=20)
    except (OSError, ValueError) as error:
        return False, str(error)
    return done.status == 0, (done.stdout or done.stderr).decode(errors="replace")


def _agent(
    agent: Agent, project: Project, env: Mapping[str, str], folder: Path, files: list[Path]
) -> Iterator[Check]:
    name, *arguments = project.command
    fix = f"Install {agent.product}, or set {command_key(agent.name)} in {paths.config_file()}."
    if not (path := shutil.which(os.path.expanduser(name), path=env.get("PATH", os.defpath))):
        yield Check("binary", "fail", f"{name} is not on the daemon's PATH, or cannot be run", fix)
        return
    if agent.protocol:  # A plain program might take any question for a task.
        yield Check("binary", "ok", path)
        return
    passed, said = _try([path, *arguments, "--version"], env, folder)
    if not passed:
        yield Check("binary", "fail", f"`{path} --version` failed: {one_line(said)}", fix)
        return
    yield Check("binary", "ok", f"{path}, {one_line(said, 60)}")

    payer, source = _set_by_repo(agent, files)
    env = {**env, **payer}

    def ask(question: list[str]) -> str:
        return _try([path, *arguments, *question], env, folder)[1]

    login = Check("login", *agent.check_login(ask, env))
    if source:
        login = login._replace(detail=f"{login.detail}, as {source} sets {', '.join(payer)}")
    yield login


def _untried(check: Check, agent: Agent, refused: bool) -> Check:
    """Finding a login does not show that it works. Only a run tries it, and that costs money."""
    if check.name != "login" or check.status == "fail":
        return check
    if refused:
        fix = f"Run `{agent.login_command}` or replace the key, and then `cruxd unpause`."
        return Check("login", "fail", f"the last run was refused its login; {check.detail}", fix)
    if check.status == "ok":
        return Check("login", "note", f"found, but not tried: {check.detail}")
    return check


def _set_by_repo(agent: Agent, files: list[Path]) -> tuple[dict[str, str], Path | None]:
    """The variables that decide who pays and that a repo's settings set, and the last such file.

    A CLI applies these to a run, and leaves them out when it is only asked about its login.
    """
    wanted = (*agent.variables.credentials, *agent.variables.providers)
    found, source = {}, None
    for path in files:
        with suppress(OSError, ValueError, KeyError, TypeError):  # The CLI ignores such a file too.
            env = json.loads(path.read_bytes())["env"]
            if own := {name: str(env[name]) for name in wanted if env.get(name)}:
                found.update(own)
                source = path
    return found, source


def _variables(
    agent: Agent, project: Project, env: Mapping[str, str], daemon_env: Mapping[str, str]
) -> Iterator[Check]:
    if withheld := environment.withheld(agent, {**os.environ, **daemon_env}, env):
        detail = f"withheld from spawned workers: {', '.join(withheld)}"
        if set(withheld) & set(agent.variables.providers):
            fix = "Workers bypass that provider. To use it, name all of these in worker.pass_env."
            yield Check("keys", "warn", detail, fix)
        else:
            fix = "To have a key pay for runs, name it in worker.pass_env."
            yield Check("keys", "note", detail, fix)
    if missing := [name for name in project.pass_env if name not in env]:
        fix = "Where they are set, run `cruxd daemon --restart`, or `cruxd service install` again."
        yield Check("pass_env", "warn", f"the daemon has no {', '.join(missing)} to pass on", fix)


def _permissions(agent: Agent, project: Project, env: Mapping[str, str]) -> Check:
    found = agent.check_permissions(project, project.test, env, root=os.getuid() == 0)
    if project.sandbox and found.status != "fail":
        return Check("permissions", "ok", "any command, inside the sandbox")
    return Check("permissions", *found)


def _git_identity(project: Project, env: Mapping[str, str], folder: Path) -> Check:
    passed, said = _try(["git", "var", "GIT_COMMITTER_IDENT"], env, folder)
    if passed:
        return _signing(project, env, folder, f"commits as {said.rpartition('>')[0]}>")
    fix = "Install git, and set user.name and user.email with `git config --global`."
    so = "commits as cruxd" if project.sandbox else "cannot commit"
    return Check("git", "warn", f"git has no identity here, so a worker {so}", fix)


def _signing(project: Project, env: Mapping[str, str], folder: Path, who: str) -> Check:
    if not signing.is_on(_try, env, folder):
        return Check("git", "ok", who)
    if said := signing.failure(_try, env, folder):
        hit = "the commits of `merge`" if project.sandbox else "a worker's commits"
        fix = "Load the key into its agent, or turn commit.gpgsign off for this repo."
        return Check("git", "warn", f"git cannot sign {hit} unattended: {one_line(said)}", fix)
    if project.sandbox:
        return Check("git", "note", f"{who}, unsigned, as the sandbox holds no signing key")
    return Check("git", "ok", f"{who}, signed")
