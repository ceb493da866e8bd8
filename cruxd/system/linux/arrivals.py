"""Waits for a file to appear, with no event loop and none of its imports, as a warden must."""

import ctypes
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

_ARRIVALS = 0x100 | 0x80  # inotify's IN_CREATE and IN_MOVED_TO


def arrivals_in(folders: Callable[[], Iterable[Path]]) -> Iterator[None]:
    """Yields at once, and again after each arrival. It yields nothing if inotify cannot be had.

    `folders` is asked again before each yield, as what arrived may be a folder to watch.
    """
    libc = ctypes.CDLL(None)
    if (events := libc.inotify_init1(os.O_CLOEXEC)) < 0:
        return
    while True:
        for folder in folders():
            libc.inotify_add_watch(events, os.fsencode(folder), _ARRIVALS)
        yield
        os.read(events, 1 << 16)
