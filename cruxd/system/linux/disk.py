"""Setting disk space aside, doing without it, and naming a folder whose path is too long."""

import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import IO

_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_CLOSE_ON_EXEC = 1


def _fallocate(fd: int, mode: int, start: int, length: int) -> int:
    """Returns the error's number, or 0. `os.posix_fallocate` takes no mode."""
    import ctypes

    span = ctypes.c_int64(start), ctypes.c_int64(length)
    failed = ctypes.CDLL(None, use_errno=True).fallocate(fd, mode, *span)
    return ctypes.get_errno() if failed else 0


def reserve(path: Path, size: int) -> None:
    """Sets room aside for a file to grow to this size, where the file system can do that."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
        code = _fallocate(file.fileno(), _KEEP_SIZE, 0, size)
    if is_full(error := OSError(code, os.strerror(code), str(path))):
        raise error


def short_name(folder: Path) -> str:
    """A short path to the folder, which works for as long as this process lives."""
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}"


def free(folder: Path) -> int:
    stats = os.statvfs(folder)
    return stats.f_bavail * stats.f_frsize


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def hollow(path: Path, kept: int) -> None:
    """Frees all but `kept` bytes at each end of a file, where the file system can do that."""
    with suppress(OSError), path.open("r+b", buffering=0) as file:
        if (middle := os.fstat(file.fileno()).st_size - 2 * kept) > 0:
            _fallocate(file.fileno(), _KEEP_SIZE | _PUNCH_HOLE, kept, middle)


def in_memory(data: bytes) -> IO[bytes]:
    """A file with these bytes that takes no room on any disk, for a child's stdin."""
    import ctypes

    # Some builds of Python, such as conda's, have no `os.memfd_create`.
    fd = ctypes.CDLL(None, use_errno=True).memfd_create(b"cruxd", _CLOSE_ON_EXEC)
    if fd < 0:
        raise OSError(error := ctypes.get_errno(), os.strerror(error))
    file = os.fdopen(fd, "w+b")
    file.write(data)
    file.seek(0)
    return file
