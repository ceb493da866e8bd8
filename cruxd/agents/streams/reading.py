"""Reads a stream of JSON lines down to a `Result`, in flat memory and at any chunking.

A report is what the agent says after its last tool call, so nearly all of a stream is of no use.
The reader looks backwards through each chunk for the last event that shows work going on, and
parses only from there. Each CLI's `Dialect` says what those few events mean.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pydantic_core import from_json

from cruxd.contract.result import Failure, Result
from cruxd.system.text import clean

Event = Mapping[str, object]

MAX_REPORT = 64 << 20
_LONG = 1 << 20  # Of a longer line only the head is read, unless the agent speaks in it.
_UNREAD = 256 << 10
_HEAD = 4096
_OVERHEAD = 64  # what keeping a string costs, however short it is
# A session id of this form is safe in the resume command that people paste.
SAFE_NAME = re.compile(r"\w[\w.:-]{0,127}", re.ASCII)
_DECODER = json.JSONDecoder(strict=False)
_OPENING = re.compile(rb'\{\s*"')
_SPLIT_ESCAPE = re.compile(r"(?:\\u[dD][89abAB]\w\w)?(?:\\(?:u\w{0,3})?)?\Z")


@dataclass
class Turn:
    """What the events since the last tool call have shown."""

    session: str | None = None
    words: list[str] = field(default_factory=list)
    size: int = 0
    kept: int = 0  # how many of `words` stay if the request that is under way is tried again
    cut: bool = False  # some of the words were lost
    final: bool = False  # the words are a finished message, and not the start of one
    reason: str | None = None  # why the model ended its answer, if that is told before its end
    ended: bool = False  # the CLI has said that the turn is over
    failure: Failure | None = None
    error: str = ""
    aborted: bool = False

    def name(self, session: object) -> None:
        if not self.session and isinstance(session, str) and SAFE_NAME.fullmatch(session):
            self.session = session

    def go_on(self) -> None:
        """The agent is at work, so all that came before was narration or has been got over."""
        vars(self).update(vars(Turn(self.session)))

    def hear(self, text: object, *, whole: bool, paragraph: bool = False) -> None:
        self.cut |= not whole or self.size > MAX_REPORT
        if isinstance(text, str) and text and self.size <= MAX_REPORT:
            self.words.append(f"\n\n{text}" if paragraph and self.words else text)
            self.size += len(text) + _OVERHEAD

    def take_back(self) -> None:
        self.size -= sum(len(text) + _OVERHEAD for text in self.words[self.kept :])
        del self.words[self.kept :]

    def fail(self, failure: Failure | None, error: object = "", *, aborted: bool = False) -> None:
        self.failure, self.error, self.aborted = failure, str(error)[:8000], aborted


class Dialect(NamedTuple):
    """What the events of one CLI mean."""

    types: tuple[str, ...]  # the events that `take` acts on
    at_work: bytes  # the opening of a line that `take` always answers with `Turn.go_on`
    speech: bytes  # a pattern that the head of a line has if the agent may speak in it
    take: Callable[[Turn, Event, bool], None]  # The flag says whether the event was read whole.
    named_first: bool = True  # whether the session's id comes at the start, or only at the end


class Events:
    """The `Reader` of a stream of JSON lines."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        # Quotes within a string are escaped, so no text that an agent or a tool prints can match.
        names = "|".join(map(re.escape, dialect.types))
        self._wanted = re.compile(rf'"type": ?"(?:{names})"'.encode())
        self._speech = re.compile(dialect.speech)
        self._turn: Turn | None = None
        self._line = bytearray()  # the line that has yet to end
        self._unread: list[bytes] = []  # what has come after that, and is not parsed yet
        self._unread_size = 0

    def feed(self, chunk: bytes) -> None:
        """Puts the parsing off, because the next chunk will most likely make it needless."""
        named = self._turn and self._turn.session
        if named or not self._dialect.named_first:
            if (work := chunk.rfind(b"\n" + self._dialect.at_work)) >= 0:
                self._unread, self._unread_size, self._line = [], 0, bytearray()
                chunk = chunk[work:]
            if self._unread_size + len(chunk) < _UNREAD:
                self._unread.append(chunk)
                self._unread_size += len(chunk) + _OVERHEAD
                return
        self._catch_up()
        self._read(chunk)

    def _catch_up(self) -> None:
        self._read(b"".join(self._unread))
        self._unread, self._unread_size = [], 0

    def _read(self, chunk: bytes) -> None:
        first, last = chunk.find(b"\n"), chunk.rfind(b"\n")
        if first < 0:
            return self._hold(chunk)
        self._hold(chunk[:first])
        self._turn = self._after(self._turn, self._line)
        self._line = bytearray()
        at = first
        while at < last and self._dialect.named_first and not (self._turn and self._turn.session):
            at = self._read_next(chunk, at, last)
        at = max(at, chunk.rfind(b"\n" + self._dialect.at_work, at, last))
        while at < last:
            at = self._read_next(chunk, at, last)
        return self._hold(chunk[last + 1 :])

    def result(self) -> Result | None:
        """Until the turn has ended, this is not `typed`: only the exit can say what it is worth."""
        self._catch_up()
        copy = self._turn and replace(self._turn, words=self._turn.words.copy())
        if not (turn := self._after(copy, self._line)):
            return None
        # A character outside the basic plane may be split between two pieces of a message.
        text = "".join(turn.words).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Result(
            whole=turn.ended and not turn.cut,
            report=clean(text),
            partial=bool(text or not turn.failure) and turn.cut,
            typed=turn.ended,
            failure=turn.failure,
            aborted=turn.aborted,
            error=clean(turn.error),
            session_id=turn.session,
        )

    @property
    def settled(self) -> bool:
        self._catch_up()
        return self._turn is not None and self._turn.ended and not self._line.startswith(b"{")

    def _hold(self, data: bytes) -> None:
        room = self._room(self._line + data[:_HEAD] if len(self._line) < _HEAD else self._line)
        self._line += data[: room + 1 - len(self._line)]

    def _room(self, line: bytes | bytearray) -> int:
        return MAX_REPORT if self._speech.search(line, 0, _HEAD) else _LONG

    def _read_next(self, chunk: bytes, at: int, last: int) -> int:
        """Reads the next line that may matter, after the newline at `at`, and returns its end."""
        if not (found := self._wanted.search(chunk, at, last)):
            return last
        start, end = chunk.rfind(b"\n", at, found.start()) + 1, chunk.find(b"\n", found.end())
        self._turn = self._after(self._turn, chunk[start:end])
        return end

    def _after(self, turn: Turn | None, line: bytes | bytearray) -> Turn | None:
        if len(line) > _LONG and len(line) > (room := self._room(line)):
            line = line[: room if room > _LONG else _HEAD]
        if not self._wanted.search(line):
            return turn
        event, whole = parse(line)
        if event.get("type") in self._dialect.types:
            turn = turn or Turn()
            self._dialect.take(turn, event, whole)
        return turn


def parse(line: bytes | bytearray) -> tuple[Event, bool]:
    """The event on a line, or as much of it as comes before any damage, and whether it is whole."""
    if not (opening := _OPENING.search(line)):
        return {}, False
    before, text = line[: opening.start()], line[opening.start() :].decode(errors="replace")
    if b'"' in before or before.endswith((b"[", b"}", b"},")):
        return {}, False  # The line has lost its head, so this object is a value inside it.
    try:
        event, end = _DECODER.raw_decode(text)
        return ({}, False) if text[end : end + 1] in (",", "]", "}") else (event, True)
    except json.JSONDecodeError as error:
        text = text if error.msg.startswith("Unterminated") else text[: error.pos]
    except (RecursionError, ValueError):
        text = text[:_HEAD]  # It holds a value too deep, or a number too long, for Python.
    for head in (text.rstrip("\r\ufffd"), text[:_HEAD], text[:200]):
        with suppress(ValueError):
            sound = head[:-16] + _SPLIT_ESCAPE.sub("", head[-16:])
            return from_json(sound, allow_partial="trailing-strings"), False
    return {}, False
