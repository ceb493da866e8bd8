"""Private files that are whole or absent after any crash, and locks that die with their holder."""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cruxd.system.errors import Refusal
from cruxd.system.text import clean


def write(path: Path, data: bytes, *, sync: bool = False, mode: int = 0o600) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def sync_dir(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def publish(path: Path, data: bytes, *, exclusive: bool = False, mode: int = 0o600) -> None:
    """Puts the whole file on disk in one step. If exclusive, a second writer gets an error."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        write(draft, data, sync=True, mode=mode)
        (os.link if exclusive else os.replace)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync_dir(path.parent)


def read_text(source: Path | int, limit: int) -> str:
    """What a person wrote, in a file or on stdin, with any byte-order mark and line ending."""
    name = source if isinstance(source, Path) else "standard input"
    try:
        with open(source, encoding="utf-8-sig", closefd=isinstance(source, Path)) as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise Refusal(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise Refusal(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    if "\0" in text:
        raise Refusal(f"{name} is not UTF-8 text: it holds NUL bytes. Save it as UTF-8.")
    if len(text.encode()) > limit:
        raise Refusal(f"{name} is over the limit of {limit >> 20} MB. Shorten it.", "too_large")
    return text


def open_plain(path: Path) -> IO[bytes]:
    """Opens a file that a sandbox may have replaced, which must be neither a link nor a FIFO.

    Anything but a regular file counts as missing. The folders above it must be out of its reach.
    """
    missing = FileNotFoundError(errno.ENOENT, "It is not a regular file", str(path))
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENXIO, errno.EACCES):
            raise missing from None
        raise
    if stat.S_ISREG(os.fstat(fd).st_mode):
        return open(fd, "rb")
    os.close(fd)
    raise missing


def last_words(file: IO[bytes], size: int) -> str:
    """The end of what a program wrote, safe to show."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return clean(file.read().decode(errors="replace")).strip()


def try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not try_lock(file.fileno())
    except FileNotFoundError:
        return False


@contextmanager
def locked(path: Path, patience: float = 10) -> Iterator[int]:
    """Holds `flock` on a file. The kernel has no timeout for that, so contention is polled."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline, pause = time.monotonic() + patience, 0.0002
        while not try_lock(fd):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"another process is holding the lock {path}")
            time.sleep(pause)
            pause = min(pause * 2, 0.02)
        yield fd
    finally:
        os.close(fd)
