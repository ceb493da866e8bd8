"""Keeps a sandbox from changing certain files in a folder that it can otherwise write.

A file that exists is mounted read-only. One that does not exist cannot be, short of creating it in
the user's folder. So it is set aside when the sandbox ends, if it has appeared.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from cruxd.system.sandbox import mounts
from cruxd.system.sandbox.mounts import Mount


def protect(guarded: Sequence[Path], writable: Sequence[Path]) -> Iterator[Mount]:
    """The folders above a file are mounted too, because a mount point cannot be renamed."""
    present = [path for path in guarded if path.exists() and path.resolve() == path]
    for path in dict.fromkeys(present):
        if mounts.within(path, writable):
            above = takewhile(lambda up: mounts.within(up, writable), path.parents)
            yield from mounts.writing(up for up in above if not mounts.within(up, present))
            yield Mount(path, path)


def exposed(guarded: Sequence[Path], writable: Sequence[Path]) -> dict[str, str]:
    """The guarded paths that no mount protects, each with what stands in its place now."""
    unmounted = (path for path in guarded if not path.exists() or path.resolve() != path)
    return {str(path): _standing(path) for path in unmounted if mounts.within(path, writable)}


def set_aside(before: dict[str, str]) -> list[str]:
    """Renames whatever has newly taken the place of an exposed path, and returns the new names."""
    renamed = []
    for name, was in before.items():
        if _standing(Path(name)) not in (was, ""):
            path = _first_link(Path(name)) or Path(name)
            aside = f"{path}.proposed"
            aside += f"-{os.urandom(4).hex()}" * os.path.lexists(aside)
            with suppress(OSError):
                path.parent.chmod(path.parent.stat().st_mode | 0o700)
                renamed.append(str(path.rename(aside)))
    return renamed


def _first_link(path: Path) -> Path | None:
    return next(filter(os.path.islink, (*reversed(path.parents), path)), None)


def _standing(path: Path) -> str:
    if link := _first_link(path):
        return f"{link} -> {link.readlink()}"
    return "present" * os.path.lexists(path)
