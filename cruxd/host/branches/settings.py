"""Reads the user's git configuration, and derives what a thread's checkout gets of it.

The repository in the sandbox gets only the settings that decide how files and commits are stored.
Outside the sandbox, git in a worktree has the user's whole configuration. That may name a program
by a relative path, which git would look for among the worker's files. The guard overrides those.
"""

import re
import shlex
from pathlib import Path

from cruxd.system.git import git
from cruxd.system.git_config import Settings as Settings
from cruxd.system.git_config import parse

_SHARED = re.compile(
    r"user\.(name|email)|(author|committer|filter|submodule|i18n)\..+"
    r"|core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|hookspath|sparsecheckout(cone)?)"
    r"|index\.sparse|remote\..+\.(url|fetch|promisor|partialclonefilter)|merge\..+\.driver"
)
CRYPT_FILTER = re.compile(r"filter\.(git-crypt(?:-[\w-]+)?)\.(clean|smudge)")
_FILTER = re.compile(r"filter\..+\.(clean|smudge|process)")
_MERGE_DRIVER = re.compile(r"merge\..+\.driver")
_PAGER = re.compile(r"core\.pager|pager\..+|interactive\.difffilter")
_RELATIVE_PATH = re.compile(r"""(?:^|[\s|;&"'])[\w.][\w.-]*/""")
# Git gives these programs files by relative paths. The patterns say which arguments those are.
_FILE_ARGUMENTS = {r"diff\..+\.textconv": "1", r"diff\.(external|.+\.command)": "2|5"}
# These programs run nothing from their working folder, and must be run in it.
_SELF_CONTAINED = re.compile(r"""(?:["']?(?:/[^"']*/)?git[- ](?:lfs|crypt)["']? [\w %-]+)?""")
_BOOLEANS = ("", "true", "false", "yes", "no", "on", "off", "1", "0")


def read(checkout: Path) -> Settings:
    return parse(git(checkout, "config", "-lz"))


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
        elif not _SELF_CONTAINED.fullmatch(value) and (moved := _run_from(checkout, key, value)):
            overrides.append((key, moved))
    return overrides


def _run_from(checkout: Path, key: str, command: str) -> str | None:
    """The setting's command, changed to run in `checkout`. None if it needs no change."""
    enter = f"cd {shlex.quote(str(checkout))} || exit; "
    if _FILTER.fullmatch(key):
        return (enter if key.endswith(".process") else enter.replace("%", "%%")) + command
    if _MERGE_DRIVER.fullmatch(key):
        command = re.sub(r"""(["']?)%([OAB])\1""", r'"$crux_\2"', command)
        files = " ".join(f'crux_{letter}="$PWD"/%{letter}' for letter in "OAB")
        return f"{files}; {enter.replace('%', '%%')}{command}"
    if _PAGER.fullmatch(key) and _RELATIVE_PATH.search(command):
        return enter + command
    for pattern, places in _FILE_ARGUMENTS.items():
        if re.fullmatch(pattern, key):
            absolute = f'case $((n += 1)) in {places}) a=$(realpath -ms -- "$a");; esac'
            return f'n=0; for a do shift; {absolute}; set -- "$@" "$a"; done; {enter}{command}'
    return None


def without_filters(settings: Settings) -> list[str]:
    """Options with which git takes every file as it is, for when a filter does not work."""
    drivers = {key.rpartition(".")[0] for key, _ in settings if key.startswith("filter.")}
    off = ("clean=", "process=", "required=false")
    return [word for driver in sorted(drivers) for key in off for word in ("-c", f"{driver}.{key}")]
