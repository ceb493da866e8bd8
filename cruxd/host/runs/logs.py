"""Answers `cruxd logs`: a run's progress and stderr as short lines, one page at a time."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from cruxd.config import Config
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.protocol.runs.logs import Place, ReadLogs
from cruxd.protocol.runs.routes import LogPage
from cruxd.system.errors import Refusal
from cruxd.system.text import clean

_LONGEST_LINE = 2 << 20
_PAGE_BYTES = 8 << 20
_PAGE_LINES = 500

Wording = Callable[[bytes], list[str]]


class Read(NamedTuple):
    lines: list[str]
    offset: int
    more: bool


async def logs(state: Path, config: Config, details: ReadLogs) -> LogPage:
    deadline, place = time.monotonic() + details.hold, details.place
    while True:
        page = await run_sync(_page, RunFolder(state, place.run), place, details)
        if page["lines"] or page["more"] or page["ended"] or time.monotonic() >= deadline:
            return page
        place = Place.of(page["cursor"])
        # This polls because a transcript's folder may not exist yet, and so cannot be watched.
        await anyio.sleep(0.2)


def _page(folder: RunFolder, place: Place, asked: ReadLogs) -> LogPage:
    if not (spec := folder.spec()):
        if asked.ended:
            raise Refusal(f"Its host has no folder for run {place.run}; `cruxd gc` removes them.")
        return place.page([], ended=False)
    over = asked.ended or folder.file("outcome.json").exists()  # asked first, to miss no last line
    events = _events(folder, spec, place.events, resumed=asked.resumed, over=over)
    stderr = _read(folder.file("stderr"), place.stderr, _as_stderr, over)
    more = events.more or stderr.more
    reached = Place(run=place.run, events=events.offset, stderr=stderr.offset)
    return reached.page(events.lines + stderr.lines, ended=over and not more, more=more)


def _events(folder: RunFolder, spec: Spec, offset: int, *, resumed: bool, over: bool) -> Read:
    """Reads stdout if the agent streams its progress there, and otherwise its transcript."""
    agent = spec.agent
    if agent.streams(folder.read("keeper.sh")):
        return _read(folder.file("stdout"), offset, agent.describe, over)
    if not (spec.transcripts and spec.session_id):
        return Read([], offset, False)
    # A resumed conversation's transcript begins with its earlier runs, which are left out.
    word = partial(agent.describe, since=spec.at if resumed else None)
    return _read(agent.transcript(Path(spec.transcripts), spec.session_id), offset, word, over)


def _as_stderr(line: bytes) -> list[str]:
    # A progress bar redraws itself after a carriage return, so only its last state is kept.
    last = line.rstrip().rpartition(b"\r")[2]
    text = clean(last[:1000].decode(errors="replace")) + "…" * (len(last) > 1000)
    return [f"stderr: {text}"] if text else []


def _read(path: Path | None, offset: int, word: Wording, over: bool) -> Read:
    """Of a line that is too long to hold, only the start is worded."""
    lines: list[str] = []
    if not path:
        return Read(lines, offset, False)
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(offset - 1, 0))
        at_start, end = not offset or file.read(1) == b"\n", offset + _PAGE_BYTES
        while piece := file.readline(_LONGEST_LINE):
            whole = piece.endswith(b"\n")
            if not (whole or over or len(piece) == _LONGEST_LINE):
                break  # it is still being written
            lines += word(piece) if at_start else []
            offset, at_start = offset + len(piece), whole
            if len(lines) >= _PAGE_LINES or offset >= end:
                return Read(lines, offset, True)
    return Read(lines, offset, False)
