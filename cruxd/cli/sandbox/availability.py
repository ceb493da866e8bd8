"""Tells the user at once if this machine cannot make the sandbox that their project asks for."""

from collections.abc import Mapping
from typing import Any

from cruxd.system import files, paths
from cruxd.system.errors import Refusal
from cruxd.system.linux.processes import boot_id
from cruxd.system.sandbox import bubblewrap

NARROW = (
    "The worker runs with no sandbox, and may run only crux, git add, git commit and the tests."
)


def trouble(config: Mapping[str, Any], project: str) -> str | None:
    """`config` is config.toml as it was read. A success is remembered until the next boot."""
    settings = {**config.get("worker", {}), **config.get("projects", {}).get(project, {})}
    if not settings.get("sandbox", True):
        return None
    passed = paths.writable_state_dir() / "sandbox.passed"
    mark = f"{boot_id()} {bubblewrap.program()!a}".encode()
    if passed.exists() and passed.read_bytes() == mark:
        return None
    if not (found := bubblewrap.trouble()):
        files.write(passed, mark)
    return found


def require(config: Mapping[str, Any], project: str) -> None:
    if found := trouble(config, project):
        raise Refusal(found)
