"""Adds what the owner has allowed to a project's settings: for one thread, or for good."""

from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync
from pydantic import ValidationError

from cruxd.config import Config, Project
from cruxd.protocol.sandbox.operations import AllowAlways, Allowance
from cruxd.system import files, paths


def _path(state: Path, item: int) -> Path:
    return state / "sandbox" / "allowed" / f"{item}.json"


def remember(state: Path, item: int, allowance: Allowance) -> None:
    """Keeps what a thread's latest run was allowed, as its tests will need the same hosts."""
    if allowance.hosts or allowance.tools:
        _path(state, item).parent.mkdir(0o700, parents=True, exist_ok=True)
        files.publish(_path(state, item), allowance.model_dump_json().encode())
    else:
        _path(state, item).unlink(missing_ok=True)


def for_thread(state: Path, project: Project, item: int | None) -> Project:
    if item is not None:
        with suppress(FileNotFoundError, ValidationError):
            more = Allowance.model_validate_json(_path(state, item).read_bytes())
            return project.model_copy(update=_joined(project, more))
    return project


async def allow_always(state: Path, config: Config, details: AllowAlways) -> Allowance:
    await run_sync(save, config.project(details.project), details.allowance)
    return details.allowance


def save(project: Project, allowance: Allowance) -> None:
    """A project's own list replaces that of `[worker]`, so what it inherited is written too."""
    from cruxd.system.toml_edit import update_toml

    joined = _joined(project, allowance)
    changes = {key: values for key, values in joined.items() if values != getattr(project, key)}
    if changes:
        paths.config_dir().mkdir(0o700, parents=True, exist_ok=True)
        with files.locked(paths.config_dir() / ".config.toml.flock"):
            update_toml(paths.config_file(), {"projects": {project.slug: changes}})


def _joined(project: Project, more: Allowance) -> dict[str, list[str]]:
    return {
        "hosts": list(dict.fromkeys([*project.hosts, *more.hosts])),
        "allow": list(dict.fromkeys([*project.allow, *more.tools])),
    }
