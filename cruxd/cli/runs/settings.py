"""The configuration as plain tables, for commands that cannot spare the time to import pydantic."""

import zlib
from typing import Any

from cruxd import __version__
from cruxd.cli.common import arguments
from cruxd.system import files, paths
from cruxd.system.toml import read_toml


def checked() -> dict[str, Any]:
    """Refuses a broken file. Validating doubles a command's time, so it is done once an edit."""
    config = read_toml(paths.config_file())
    if arguments.in_run():  # An agent could not mend the file, so it is not refused for it.
        return config
    passed = paths.writable_state_dir() / "config.passed"
    mark = b"%d" % zlib.crc32(f"{__version__} {config!a}".encode())
    if not (passed.exists() and passed.read_bytes() == mark):
        from cruxd.config import load_config

        load_config()
        files.write(passed, mark)
    return config


def of_project(slug: str) -> dict[str, Any]:
    """The project's table, laid over `[worker]`."""
    config = checked()
    return {**config.get("worker", {}), **config.get("projects", {}).get(slug, {})}
