"""Waiting at no cost: inotify for files, pidfd for exits, and a thread for a lock."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import chain
from pathlib import Path

import anyio
from asyncinotify import Inotify, Mask

from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.linux.processes import Process

WRITES = Mask.MODIFY
SAVES = Mask.MOVED_TO | Mask.CLOSE_WRITE | Mask.DELETE
CREATIONS = Mask.CREATE | Mask.MOVED_TO
RENAMES = Mask.MOVED_TO
TOUCHES = Mask.ATTRIB


class Watcher:
    """One inotify instance for all runs, since a user may have only about a hundred."""

    def __init__(self, inotify: Inotify) -> None:
        self._inotify = inotify
        self._callbacks: dict[int, list[Callable[[str], None]]] = {}

    @contextmanager
    def on(self, folder: Path, changes: Mask, callback: Callable[[str], None]) -> Iterator[None]:
        """The callback gets the changed file's name, or "" if events were lost."""
        # Two callers can name one folder: the XDG variables may put state and config together.
        watch = self._inotify.add_watch(folder, changes | Mask.MASK_ADD)
        (callbacks := self._callbacks.setdefault(watch.wd, [])).append(callback)
        try:
            yield
        finally:
            callbacks.remove(callback)
            if not callbacks:
                del self._callbacks[watch.wd]
                with suppress(OSError):  # the folder is gone, and its watch with it
                    self._inotify.rm_watch(watch)

    async def dispatch(self) -> None:
        async for event in self._inotify:
            if Mask.Q_OVERFLOW in event.mask:
                for callback in chain(*self._callbacks.values()):
                    callback("")
            elif event.watch:
                for callback in self._callbacks.get(event.watch.wd, ()):
                    callback(str(event.name or ""))


@asynccontextmanager
async def watching() -> AsyncIterator[Watcher]:
    try:
        inotify = Inotify()
    except OSError as error:
        raise Refusal(
            f"Cannot watch files: {error.strerror}.\nRaise sysctl fs.inotify.max_user_instances."
        ) from None
    with inotify:
        async with anyio.create_task_group() as tasks:
            watcher = Watcher(inotify)
            tasks.start_soon(watcher.dispatch)
            yield watcher
            tasks.cancel_scope.cancel()


@contextmanager
def on_exit(process: Process, callback: Callable[[], None]) -> Iterator[Callable[[], bool]]:
    """Calls back when the process ends. Yields a function that says whether it has."""
    fd = process.open()
    if fd is None:
        yield lambda: True
        return
    loop = asyncio.get_running_loop()
    ended = False

    def notice() -> None:
        nonlocal ended
        ended = True
        loop.remove_reader(fd)
        callback()

    loop.add_reader(fd, notice)
    try:
        yield lambda: ended
    finally:
        loop.remove_reader(fd)
        os.close(fd)


async def exited(process: Process) -> None:
    event = anyio.Event()
    with on_exit(process, event.set) as ended:
        if not ended():
            await event.wait()


async def unlocked(path: Path) -> None:
    """Returns once nobody holds `flock` on the path."""

    def wait() -> None:
        fd = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_SH)
        finally:
            os.close(fd)

    await in_own_thread(wait)
