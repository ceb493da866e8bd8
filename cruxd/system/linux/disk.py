"""Setting disk space aside, and naming a file whose path is too long for a socket address."""

import errno
import os
from pathlib import Path


def reserve(path: Path, size: int) -> None:
    """Sets room aside for an empty file to grow into, where the file system can do that."""
    import ctypes  # os.posix_fallocate would change the file's length

    with path.open("ab", buffering=0) as file:
        keep_size, span = 1, (ctypes.c_int64(0), ctypes.c_int64(size))
        failed = ctypes.CDLL(None, use_errno=True).fallocate(file.fileno(), keep_size, *span)
    if failed and (code := ctypes.get_errno()) in (errno.ENOSPC, errno.EDQUOT):
        raise OSError(code, os.strerror(code), str(path))


def short_name(folder: Path) -> str:
    """A short path to the folder, which works for as long as this process lives."""
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}"
