"""Answers `cruxd logs`: a run's progress and stderr as short lines, one page at a time."""

import math
import re
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from cruxd.config import Config
from cruxd.contract.verdict import FILE_CLOCK_LAG
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.following import progress
from cruxd.protocol.runs.logs import Place, ReadLogs
from cruxd.protocol.runs.routes import LogPage
from cruxd.system.errors import Refusal
from cruxd.system.text import clean

_PAGE_LINES = 500
_PAGE_EVENTS = 50_000  # lines that are read for one page, even if none is worth showing
_PAGE_TEXT = 200_000
_TIMESTAMP = re.compile(rb'"timestamp": ?(?:"([^"]{1,40})"|([0-9]{13})\b)')

Line = tuple[float | None, str]  # A line of the log has a time if its source gave one.


class Read(NamedTuple):
    lines: list[Line]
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
    events = _events(folder, spec, place.events, asked, over)
    stderr = _read(folder.file("stderr"), place.stderr, _as_stderr, over)
    more = events.more or stderr.more
    reached = Place(run=place.run, events=events.offset, stderr=stderr.offset)
    return reached.page(events.lines + stderr.lines, ended=over and not more, more=more)


def _events(folder: RunFolder, spec: Spec, offset: int, asked: ReadLogs, over: bool) -> Read:
    """Reads stdout if the agent streams its progress there, and otherwise its transcript."""
    agent, streams = spec.agent, progress.streams(folder, spec)
    # A resumed conversation's transcript also holds its other runs, which are left out.
    since = spec.at if asked.resumed and not streams else 0
    until = folder.exit(spec)[1] + FILE_CLOCK_LAG if over and not streams else math.inf

    def word(line: bytes) -> list[Line]:
        if (at := _time_of(line)) and not since <= at <= until:
            return []
        outputs = agent.outputs(line) if asked.full else []
        texts = [*agent.describe(line), *map(_indented, outputs)]
        return [(at, text) for text in texts]

    source = folder.file("stdout") if streams else progress.transcript(spec)
    return _read(source, offset, word, over)


def _time_of(line: bytes) -> float | None:
    """When an event was written. The agent CLIs that say so all use the same key for it."""
    with suppress(ValueError, IndexError):
        text, millis = _TIMESTAMP.findall(line)[-1]
        return int(millis) / 1000 if millis else datetime.fromisoformat(text.decode()).timestamp()
    return None


def _indented(output: str) -> str:
    return textwrap.indent(clean(output).rstrip(), "  | ", lambda _: True)


def _as_stderr(line: bytes) -> list[Line]:
    # A progress bar redraws itself after a carriage return, so only its last state is kept.
    last = line.rstrip().rpartition(b"\r")[2]
    text = clean(last[:1000].decode(errors="replace")) + "…" * (len(last) > 1000)
    return [(None, f"stderr: {text}")] if text else []


def _read(path: Path | None, offset: int, word: Callable[[bytes], list[Line]], over: bool) -> Read:
    tail, size = progress.Tail(offset), 0
    lines: list[Line] = []
    for count, piece in enumerate(tail.lines(path, over=over)):
        lines += (worded := word(piece))
        size += sum(len(text) for _, text in worded)
        if len(lines) >= _PAGE_LINES or size >= _PAGE_TEXT or count >= _PAGE_EVENTS:
            break
    return Read(lines, tail.offset, tail.more)
