"""Reads the user's git configuration, and derives what a thread's checkout gets of it.

The repository in the sandbox gets only the settings that decide how files and commits are stored.
Outside the sandbox, git in a worktree has the user's whole configuration. That may name a program
by a relative path, which git would look for among the worker's files. The guard overrides those.
"""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from cruxd.system.git import git

Settings = list[tuple[str, str]]  # in git's order, so the last value of a key wins

_SHARED = re.compile(
    r"user\.(name|email)|(author|committer|filter|submodule|i18n)\..+"
    r"|core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|hookspath|sparsecheckout(cone)?)"
    r"|index\.sparse|remote\..+\.(url|fetch|promisor|partialclonefilter)|merge\..+\.driver"
)
_DRIVER = re.compile(r"filter\..+\.(clean|smudge|process)")
# These filters run nothing from their working folder, and must be run in it.
_SELF_CONTAINED = re.compile(r"""(?:["']?(?:/[^"']*/)?git[- ](?:lfs|crypt)["']? [\w %-]+)?""")
_BOOLEANS = ("", "true", "false", "yes", "no", "on", "off", "1", "0")


def read(checkout: Path) -> Settings:
    entries = (entry.partition("\n") for entry in git(checkout, "config", "-lz").split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def shared(settings: Settings) -> Settings:
    """What a worker may know. A remote's address loses the credentials that are part of it."""
    return [
        (key, re.sub(r"^(https?://)[^/]*@", r"\1", value))
        for key, value in settings
        if _SHARED.fullmatch(key)
    ]


def guard(settings: Settings, checkout: Path) -> Settings:
    """Overrides that make git take each program from the user's own `checkout`."""
    overrides = []
    for key, value in dict(settings).items():
        if key == "core.hookspath" and not value.startswith(("/", "~")):
            overrides.append((key, str(checkout / value)))
        elif key == "core.fsmonitor" and value.lower() not in _BOOLEANS:
            overrides.append((key, "false"))
        elif _DRIVER.fullmatch(key) and not _SELF_CONTAINED.fullmatch(value):
            folder = shlex.quote(str(checkout))
            folder = folder if key.endswith(".process") else folder.replace("%", "%%")
            overrides.append((key, f"cd {folder} || exit; {value}"))
    return overrides


def without_filters(settings: Settings) -> list[str]:
    """Options with which git takes every file as it is, for when a filter does not work."""
    drivers = {key.rpartition(".")[0] for key, _ in settings if key.startswith("filter.")}
    off = ("clean=", "process=", "required=false")
    return [word for driver in sorted(drivers) for key in off for word in ("-c", f"{driver}.{key}")]


def as_file(settings: Iterable[tuple[str, str]]) -> bytes:
    lines = []
    for key, value in settings:
        group, _, name = key.rpartition(".")
        section, dot, subsection = group.partition(".")
        heading = f"{section} {_quoted(subsection)}" if dot else section
        lines.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines).encode(errors="surrogateescape")


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
