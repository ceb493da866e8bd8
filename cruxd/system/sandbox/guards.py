"""Keeps a sandbox from changing certain files in a folder that it can otherwise write.

A file that exists is mounted read-only. One that does not exist cannot be, short of creating it in
the user's folder. So it is set aside if it appears: at once where the user may be at work beside
the sandbox, and in any case when the sandbox ends.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from cruxd.system.linux.arrivals import arrivals_in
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
                _rename(path, os.path.basename(aside))
                renamed.append(aside)
    return renamed


def keep_watch(exposed: dict[str, str], record: str) -> None:
    """Sets each exposed path aside as it appears. Its new name and a NUL go in `record`."""

    def nearest_folders() -> list[Path]:
        return [next(filter(os.path.isdir, Path(name).parents)) for name in exposed]

    for _ in arrivals_in(nearest_folders):
        with suppress(OSError):
            for name in set_aside(exposed):
                with open(record, "ab") as file:
                    file.write(os.fsencode(name) + b"\0")


def _rename(path: Path, name: str) -> None:
    """A sandbox that still runs could swap a folder on the way for a link to the user's files."""
    fd = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        if os.readlink(folder := f"/proc/self/fd/{fd}") != str(path.parent):
            raise OSError(f"{path.parent} has been moved")
        os.chmod(folder, os.stat(folder).st_mode | 0o700)
        os.rename(path.name, name, src_dir_fd=fd, dst_dir_fd=fd)
    finally:
        os.close(fd)


def _first_link(path: Path) -> Path | None:
    return next(filter(os.path.islink, (*reversed(path.parents), path)), None)


def _standing(path: Path) -> str:
    if link := _first_link(path):
        return f"{link} -> {link.readlink()}"
    return "present" * os.path.lexists(path)
