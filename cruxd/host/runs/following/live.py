"""Follows a running worker, and tells the server what it is doing and which messages it has heard.

A worker that writes nothing costs nothing here, and one that writes is read at most once a second.
Nothing of this bears on how its run ends.
"""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path

import anyio
import structlog
from anyio.to_thread import run_sync

from cruxd.host.link import Link
from cruxd.host.messages.inbox import Hearing
from cruxd.host.runs.costs import spending
from cruxd.host.runs.folder import Pids, RunFolder, Spec
from cruxd.host.runs.following import progress
from cruxd.host.runs.supervisor import Supervisor
from cruxd.protocol.runs.live import Live, Progress
from cruxd.system.bell import Bell
from cruxd.system.errors import Refusal
from cruxd.system.linux import watch

log = structlog.get_logger()

_PAUSE = 1
_LAST_BYTES = 1 << 20  # The last action is looked for in this much of what is new.


class _Reading:
    def __init__(self, folder: RunFolder, spec: Spec) -> None:
        self._folder, self._spec = folder, spec
        self._streams = progress.streams(folder, spec)
        self._since = None if self._streams else spec.at
        self._hearing = Hearing(folder, spec)
        self._tail = progress.Tail()
        self._tab = spending.Tab(folder, spec)
        self._doing: str | None = None
        self.transcript: Path | None = None
        self.ended_turn = False

    @property
    def more(self) -> bool:
        return self._tail.more or self._hearing.tail.more

    def read_on(self, settled: bool) -> Progress:
        spec = self._spec
        self.transcript = progress.transcript(spec, self.transcript)
        source = self._folder.file("stdout") if self._streams else self.transcript
        self._tail.skip_to_last(_LAST_BYTES, source)
        latest = deque(self._tail.lines(source), maxlen=200)
        worded = (spec.agent.describe(line, self._since) for line in reversed(latest))
        self._doing = next((words[-1] for words in worded if words), self._doing)
        heard, listener = self._hearing.so_far(self.transcript), self._hearing.listener
        # Every worker ends its turn just before it exits, so it lingers only if that lasts.
        before, self.ended_turn = self.ended_turn, settled or bool(listener and listener.finished)
        spent = self._tab.read_on()
        live = Live(
            model=spent.model,
            cost_usd=spent.cost_usd,
            estimated=spent.estimated,
            doing=self._doing,
            lingering=before and self.ended_turn,
        )
        return Progress(run=spec.run, live=live, heard=heard)


async def follow(link: Link, supervisor: Supervisor, spec: Spec, pids: Pids) -> None:
    """Returns when the worker has exited."""
    await anyio.sleep(_PAUSE / 2)
    folder, settled = RunFolder(supervisor.state, spec.run), partial(supervisor.settled, spec.run)
    try:
        with (
            suppress(Refusal, OSError),  # The server or the disk no longer has the run.
            anyio.CancelScope() as following,
            watch.on_exit(pids.worker, following.cancel) as exited,
        ):
            if not exited():
                await _follow(link, supervisor.watcher, folder, spec, settled)
    except Exception:
        log.exception("following_failed", item=spec.item, run=spec.run)


async def _follow(
    link: Link, watcher: watch.Watcher, folder: RunFolder, spec: Spec, settled: Callable[[], bool]
) -> None:
    reading, bell, told = _Reading(folder, spec), Bell(), Progress(run=spec.run, live=Live())
    expected, awaited, watched = progress.expected_transcript(spec), None, None
    # A transcript that turns up in no expected place cannot be watched for, so it is looked for.
    patience, longest = (30, 3600) if expected else (0.5, 60)
    with ExitStack() as watches:
        watches.enter_context(watcher.on(folder.path, watch.WRITES, lambda _: bell.ring()))
        while True:
            while expected and not watched and awaited != (step := _first_missing(expected)):
                awaited = step
                watches.enter_context(_on_creation(watcher, step, bell))
            if (news := await run_sync(reading.read_on, settled())) != told:
                await link.insist(told := news)
            await anyio.sleep(_PAUSE)
            if reading.transcript and reading.transcript != watched:
                watched = reading.transcript
                watches.enter_context(watcher.on(watched, watch.WRITES, lambda _: bell.ring()))
            elif not (reading.more or reading.ended_turn != news.live.lingering):
                patience = min(patience * 2, longest)
                await bell.wait(patience if spec.transcripts and not watched else None)


def _first_missing(path: Path) -> Path:
    """The outermost part of the path that has yet to be made, or else the path itself."""
    return next(step for step in (path, *path.parents) if step.parent.is_dir())


def _on_creation(watcher: watch.Watcher, path: Path, bell: Bell) -> AbstractContextManager[None]:
    def created(name: str) -> None:
        if name in ("", path.name):
            bell.ring()

    return watcher.on(path.parent, watch.CREATIONS, created)
