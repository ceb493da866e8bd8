"""What a sandbox is shown of the file system, and how that is spelled for bubblewrap."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Mount(NamedTuple):
    """Shows `source` at `target`. With no source, the target is an empty folder in memory.

    A source must not be one that a running sandbox could replace with a symbolic link.
    """

    source: Path | None
    target: Path
    writable: bool = False


def reading(paths: Iterable[Path]) -> list[Mount]:
    """Shows those of the paths that exist, each in its own place, for reading only."""
    return [Mount(path, path) for path in paths if os.path.exists(path)]


def writing(paths: Iterable[Path]) -> list[Mount]:
    return [Mount(path, path, writable=True) for path in paths if os.path.exists(path)]


def hiding(path: Path) -> Mount:
    """Covers a path that another mount would show. A covered file cannot be opened."""
    return Mount(None if os.path.isdir(path) else Path(os.devnull), path)


def within(path: Path | str, folders: Iterable[Path | str]) -> bool:
    """Whether the path is one of the folders or is below one, judging by their names alone."""
    return f"{path}/".startswith(tuple(f"{folder}".rstrip("/") + "/" for folder in folders))


def in_order(mounts: Iterable[Mount]) -> list[Mount]:
    """Puts each mount after those above it. Of two with one target, the later one stays."""
    last = {mount.target: mount for mount in mounts}
    return sorted(last.values(), key=lambda mount: len(mount.target.parts))


def arguments(mounts: Iterable[Mount]) -> list[str]:
    words: list[str] = []
    for source, target, writable in mounts:
        if source is None:
            words += ["--tmpfs", str(target)]
        else:
            words += ["--bind" if writable else "--ro-bind", str(source), str(target)]
    return words


def clear_the_way(folder: Path, below: Path, *, is_folder: bool) -> None:
    """Removes whatever an earlier sandbox left in `folder` in place of a mount point.

    bubblewrap makes missing mount points itself, and would follow a symbolic link on the way.
    """
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(FileNotFoundError):
            for depth, name in enumerate(below.parts, 1):
                mode = os.lstat(name, dir_fd=fd).st_mode
                wants_folder = is_folder or depth < len(below.parts)
                if not (stat.S_ISDIR if wants_folder else stat.S_ISREG)(mode):
                    aside = f"{name}.{os.urandom(4).hex()}"
                    return os.rename(name, aside, src_dir_fd=fd, dst_dir_fd=fd)
                if depth < len(below.parts):
                    inner = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
                    os.close(fd)
                    fd = inner
                    if mode & 0o700 != 0o700:
                        os.chmod(f"/proc/self/fd/{fd}", 0o700)
    finally:
        os.close(fd)
