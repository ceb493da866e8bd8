"""Checks the set-up as work is queued, while the user is still there to mend it."""

import zlib
from collections.abc import Iterable
from typing import Any

from cruxd import __version__
from cruxd.cli.common import output
from cruxd.cli.sandbox import availability
from cruxd.host.setup import projects
from cruxd.protocol.wire import remote_url
from cruxd.system import files, paths
from cruxd.system.errors import Refusal
from cruxd.system.toml import read_toml


def check(slugs: Iterable[str]) -> None:
    """Refuses a broken configuration, and warns of what would spoil a night's work."""
    config = _checked_config()
    for project in slugs:
        _check_project(project, config)
    if not (config.get("push", {}).get("urls") or remote_url()):
        output.say_once(
            "Warning: nobody will be pushed if a run dies or needs you. "
            "`cruxd init --push ntfy` sets that up."
        )


def _checked_config() -> dict[str, Any]:
    """Validating it doubles the command's time, so that is done once for each edit."""
    config, passed = read_toml(paths.config_file()), paths.writable_state_dir() / "config.passed"
    mark = b"%d" % zlib.crc32(f"{__version__} {config!a}".encode())
    if not (passed.exists() and passed.read_bytes() == mark):
        from cruxd.config import load_config

        load_config()
        files.write(passed, mark)
    return config


def _check_project(project: str, config: dict[str, Any]) -> None:
    if repo := projects.known(paths.state_dir()).get(project):
        if not (repo.is_dir() or remote_url()):
            raise Refusal(
                f"The folder of {project}, {repo}, is gone.\n"
                f"Restore it, or run `cruxd init --project {project}` in its new home."
            )
        if not remote_url():
            availability.require(config, project)
        if not config.get("projects", {}).get(project, {}).get("test"):
            output.say_once(f"Warning: {project} has no test command. `cruxd init` sets one.")
    elif not remote_url():
        output.say(f"Warning: the run waits until {project} has a folder. Run `cruxd init` in it.")
