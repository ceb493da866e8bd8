"""Keeps a repository's git-crypt key out of a sandbox, whose git still encrypts and decrypts.

The key's folder is covered, and git's settings name a stand-in for each of git-crypt's filters.
The stand-in has the sandbox's warden run the real filter outside.
"""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cruxd.host.branches import settings, submodules
from cruxd.host.branches.checkout import Checkout
from cruxd.system import git, git_config
from cruxd.system.sandbox import mounts
from cruxd.system.sandbox.mounts import Mount
from cruxd.system.sandbox.planting import safe_search_path
from cruxd.system.sandbox.warden import filters
from cruxd.system.sandbox.warden.orders import FILTER_PORT, Filter

_STAND_IN = shlex.join([sys.executable, "-I", "-S", filters.__file__, str(FILTER_PORT)])


class Withheld(NamedTuple):
    covers: list[Mount]
    filters: list[Filter]
    env: dict[str, str]


def withhold(folder: Path, env: Mapping[str, str], shown: Sequence[Mount]) -> Withheld:
    """What a sandbox that works in `folder` gets in place of the keys. `shown` is all it sees."""
    found, overrides = Withheld([], [], {}), {}
    visible = [mount.target for mount in shown if mount.source == mount.target]
    writable = [mount.source for mount in shown if mount.writable and mount.source]
    for work, source in _repositories(folder):
        if not (keys := git.common_dir(source) / "git-crypt").is_dir():
            continue
        if mounts.within(keys, visible):
            found.covers.append(mounts.hiding(keys))
        outside = {"PATH": safe_search_path(os.environ, writable), "GIT_DIR": str(keys.parent)}
        for key, command in dict(settings.read(source)).items():
            if driver := settings.CRYPT_FILTER.fullmatch(key):
                served = Filter(folder=str(work), setting=key, command=command, env=outside)
                found.filters.append(served)
                overrides[key] = f"{_STAND_IN.replace('%', '%%')} {key}"
                # If a filter that is not required fails, git stores the file as plain text.
                overrides[f"filter.{driver[1]}.required"] = "true"
                overrides[f"diff.{driver[1]}.textconv"] = "cat"  # Git decrypts the file first.
    if overrides:
        given = env.get("GIT_CONFIG_PARAMETERS", "")
        found.env["GIT_CONFIG_PARAMETERS"] = f"{given} {git_config.as_variable(overrides)}".strip()
    return found


def _repositories(folder: Path) -> Iterator[tuple[Path, Path]]:
    """The checkout that holds `folder` and its submodules, each with the user's own checkout."""
    if checkout := Checkout.holding(folder):
        yield from ((part.work, part.source) for part in checkout.parts())
    elif top := git.nearest_checkout(folder):
        # A submodule counts only if its git folder is one that no worker could have written.
        private = [git.common_dir(top) / name for name in ("modules", "worktrees")]
        pending = [top]
        for work in pending:
            yield work, work
            inner = (work / path for path in submodules.declared(work) if Path(path).parts)
            pending += [path for path in inner if mounts.within(git.common_dir(path), private)]
