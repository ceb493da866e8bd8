"""Tries a project's commands in its sandbox, in a throwaway checkout, for `init` and `doctor`."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from cruxd.config import Project
from cruxd.contract import allowances
from cruxd.host.branches import project_commands
from cruxd.host.branches.making import worktrees
from cruxd.host.sandbox import confining
from cruxd.system import git
from cruxd.system.sandbox import destinations

_LOCAL_SERVER = re.compile(r"://(?:[^/@\s]*@)?((?:localhost|127\.0\.0\.1):[1-9][0-9]{0,3}[0-9]?)\b")
# A project's own files can name its package index.
_NAMING_AN_INDEX = (".npmrc", ".yarnrc.yml", "requirements.txt", "pip.conf", "uv.toml")


class Trial(NamedTuple):
    failure: str | None
    hosts: list[str]  # those that the commands used, and that the project does not allow yet


def can_try(repo: Path) -> bool:
    return bool(git.nearest_checkout(repo) and git.head(repo))


def run(state: Path, project: Project, repo: Path, test: str) -> Trial:
    """Runs `setup` and then `test`, with the project's own hosts."""
    return _run(state, project, repo, test, project.hosts)


def explore(state: Path, project: Project, repo: Path) -> Trial:
    """Runs the commands with every public host open, to learn which ones they need.

    This is the user's own commit, which no worker has touched.
    """
    hosts = [*project.hosts, "*", *_local(project, repo)]
    return _run(state, project, repo, project.test or "", hosts)


def _run(state: Path, project: Project, repo: Path, test: str, hosts: list[str]) -> Trial:
    opened = project.model_copy(update={"hosts": hosts})
    with (
        tempfile.NamedTemporaryFile() as file,
        worktrees.detached(repo, "HEAD", state / "scratch") as folder,
    ):
        record = Path(file.name)

        failure = anyio.run(
            project_commands.failure_of, state, opened, "test", test, folder, record
        )
        used = (*confining.hosts_in(record, "reached"), *confining.hosts_in(record, "blocked"))
    rules = list(map(destinations.parse, project.hosts))
    wanted = set(allowances.hosts_for(used))
    new = (host for host in wanted if not destinations.reach(rules, destinations.parse(host)))
    return Trial(failure, sorted(new))


def _local(project: Project, repo: Path) -> list[str]:
    """The servers on this machine that the project's settings name, such as a package index."""
    texts = [project.setup or "", *project.env.values()]
    for name in _NAMING_AN_INDEX:
        with suppress(OSError):
            texts.append((repo / name).read_text(errors="replace"))
    named = set(_LOCAL_SERVER.findall("\n".join(texts)))
    return [host for host in named if int(host.rpartition(":")[2]) < 65536]
