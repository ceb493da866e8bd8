"""Keeps `crux` working in a sandbox while cruxd is reinstalled under it.

pipx and uv can upgrade a tool by deleting its virtualenv and making another. A running sandbox
would be left with the deleted folders, so it is given a copy in their place.
"""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cruxd.system import files
from cruxd.system.folders import delete
from cruxd.system.linux.processes import boot_id
from cruxd.system.sandbox.mounts import Mount

_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")  # Each is written when an install ends.


def lasting(state: Path, tools: Sequence[Mount]) -> Sequence[Mount]:
    """The same mounts, with those of cruxd's own virtualenv taken from the copy."""
    prefix = Path(sys.prefix).resolve()
    for receipt in _RECEIPTS:
        with suppress(OSError):  # With no receipt, or no room for a copy, the original serves.
            copy = _copy(state, prefix, (prefix / receipt).stat().st_mtime_ns)
            return [_from_copy(mount, prefix, copy) for mount in tools]
    return tools


def _from_copy(mount: Mount, prefix: Path, copy: Path) -> Mount:
    if mount.source and (real := Path(os.path.realpath(mount.source))).is_relative_to(prefix):
        return mount._replace(source=copy / real.relative_to(prefix))
    return mount


def _copy(state: Path, prefix: Path, installed_at: int) -> Path:
    copies = state / "sandbox" / "cruxd"
    draft = copies / "draft"
    if (copy := copies / f"{boot_id()}-{installed_at}").exists():
        return copy
    copies.mkdir(0o700, parents=True, exist_ok=True)
    with files.locked(copies.with_suffix(".flock"), patience=60):
        for other in copies.iterdir():  # Any copy of this boot may still be in use.
            if not other.name.startswith(boot_id()):
                delete(other)
        if not copy.exists():
            try:
                shutil.copytree(prefix, draft, symlinks=True, copy_function=_link).rename(copy)
            finally:
                delete(draft)
    return copy


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # It is on another file system, or belongs to another user.
        shutil.copy2(source, target)
