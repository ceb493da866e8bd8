"""Cuts a worker's output into top-level JSON objects and the text between them.

Each state below reads as far as it can and returns where it stopped. One that cannot decide
without the next few bytes holds them back, so the pieces never depend on the chunking.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from cruxd.agents.claude.salvage import opens_as_other_event

MAX_RESULT = 64 << 20
_KEPT = 256 << 10  # of each end of a piece that is too long to keep
_STRIDE = 1 << 20  # a caller's huge chunk is never copied whole
_NEAR = 256  # how far to look, ahead or behind, for what a byte means

# The events of a turn in progress: nearly all of a stream, and never worth parsing.
TURN_EVENTS = ("assistant", "user", "stream_event", "tool_progress")
TURN_OPENINGS = tuple(
    f'{{"type":{space}"{kind}"'.encode() for space in ("", " ") for kind in TURN_EVENTS
)

# Repeats are written `(?>…)*+`: before Python 3.11.5, `(?:…)*+` can end in the wrong place.
_TEXT = rb'[^"\\\n]*+(?>\\.[^"\\\n]*+)*+'


def _balanced(depth: int) -> bytes:
    inner = rb"|\{" + _balanced(depth - 1) + rb"\}" if depth else b""
    return rb'[^"{}\n]*+(?>(?:"' + _TEXT + b'"' + inner + rb')[^"{}\n]*+)*+'


_STRING_BODY = re.compile(_TEXT)
_OBJECT_BODY = re.compile(_balanced(4))  # deeper braces are counted one by one
# A brace opens an object only before a key, which a banner's braces seldom are.
_LANDMARK = re.compile(rb'\n|\{\s{0,256}(?:\Z|"[^"\\\n,{}]{0,64}(?:\Z|" ?(?:\Z|(?P<key>:))))')
_AFTER_KEY = re.compile(rb'(?:^\s*"?|[,{]\s*")\w*": ?(?:\[[\s\[]*)?\Z')
_INDENT = re.compile(rb"\s{1,256}")


class Kind(Enum):
    CLOSED = auto()  # an object whose braces balance, which is not to say that it parses
    CUT = auto()  # an object that its line, or the output, ended inside
    LOOSE = auto()  # all between objects: a banner, a comma, or an event that lost its head
    TURN = auto()  # the last of some lines of turn events; those before it are passed over unread


class Piece(NamedTuple):
    kind: Kind
    text: bytes = b""
    tail: bytes = b""  # only of a piece too long to keep, whose start is then in `text`


class _Buffer:
    """The bytes of one piece, or only its two ends once it cannot be a whole result."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.size = 0
        self._limit = MAX_RESULT

    def add(self, data: bytes) -> None:
        self.data += data
        before, self.size = self.size, self.size + len(data)
        if before <= 2 * _KEPT < self.size and opens_as_other_event(bytes(self.data[:_KEPT])):
            self._limit = 2 * _KEPT
        if self.size > self._limit and len(self.data) > 4 * _KEPT:
            del self.data[_KEPT:-_KEPT]

    def piece(self, kind: Kind, held: bytes = b"") -> Piece:
        if self.size > self._limit:
            return Piece(kind, bytes(self.data[:_KEPT]), bytes(self.data[-_KEPT:]) + held)
        return Piece(kind, bytes(self.data) + held)


class Framer:
    def __init__(self) -> None:
        # Not a bound method: that cycle would keep a dropped buffer alive until a collection.
        self._state: Callable[[Framer, bytes, int], int] = Framer._between
        self._pieces: list[Piece] = []
        self._buffer = _Buffer()
        self._held = b""
        self._depth = 0
        self._in_turn = False  # the buffer holds a line of the fast path
        self._wrapped = False  # the open object spans lines
        self._nested = False  # the open object is a value inside an event that lost its head
        self._nested_end = 0  # where in the buffer the last such value ended

    @property
    def in_event(self) -> bool:
        return self._depth > 0 or self._in_turn or self._held.startswith(b'{"')

    def feed(self, chunk: bytes, take: Callable[[Piece], None]) -> None:
        """Hands each piece that this chunk completes to `take`."""
        for start in range(0, len(chunk), _STRIDE):
            data, self._held = self._held + chunk[start : start + _STRIDE], b""
            at = 0
            while at < len(data):
                at = self._state(self, data, at)
                while self._pieces:
                    take(self._pieces.pop(0))

    def rest(self) -> Piece:
        """The last piece, if the output ended here."""
        if self._in_turn:
            return self._buffer.piece(Kind.TURN)
        if self._depth and not self._nested:
            return self._buffer.piece(Kind.CUT)
        return self._buffer.piece(Kind.LOOSE, self._held)

    def _line_start(self, data: bytes, at: int) -> int:
        """The fast path. It leaves out the first line, which may be an array that lost its `[`."""
        last = None
        while data.startswith(TURN_OPENINGS, at):
            last, at = at, data.find(b"\n", at) + 1
            if not at:
                self._state, at = Framer._turn_line, len(data)
        if last is not None:
            self._buffer, self._in_turn = _Buffer(), True
            self._buffer.add(data[last:at])
            return at
        if len(data) - at < 32 and any(full.startswith(data[at:]) for full in TURN_OPENINGS):
            return self._hold(data, at)
        if self._in_turn:
            self._emit(Kind.TURN)
        self._state, self._in_turn = Framer._between, False
        return at

    def _turn_line(self, data: bytes, at: int) -> int:
        if end := data.find(b"\n", at) + 1:
            self._state = Framer._line_start
        self._buffer.add(data[at : end or len(data)])
        return end or len(data)

    def _between(self, data: bytes, at: int) -> int:
        mark = _LANDMARK.search(data, at)
        end = mark.start() if mark else len(data)
        self._buffer.add(data[at:end])
        if not mark:
            return end
        if mark[0] == b"\n":
            return self._newline(data, end)
        if not mark["key"]:
            return self._hold(data, end)
        self._nested = self._follows_key()
        if not self._nested:
            self._emit(Kind.LOOSE)
        self._buffer.add(b"{")
        self._state, self._depth, self._wrapped = Framer._object, 1, False
        return end + 1

    def _object(self, data: bytes, at: int) -> int:
        end = _reach(_OBJECT_BODY, data, at)
        stop = data[end : end + 1]
        if stop == b"\n":
            self._buffer.add(data[at:end])
            return self._newline(data, end)
        self._buffer.add(data[at : end + 1])
        if stop == b'"':
            self._state = Framer._string
        elif stop == b"{":
            self._depth += 1
        elif stop == b"}":
            self._depth -= 1
        if not self._depth:
            self._state = Framer._between
            if self._nested:
                self._nested_end = self._buffer.size
            else:
                self._emit(Kind.CLOSED)
        return end + 1

    def _string(self, data: bytes, at: int) -> int:
        end = _reach(_STRING_BODY, data, at)
        stop = data[end : end + 2]
        if stop.startswith(b'"'):
            self._state, end = Framer._object, end + 1
        self._buffer.add(data[at:end])
        if stop == b"\\":
            return self._hold(data, end)
        if stop.startswith((b"\n", b"\\\n")):  # no JSON string spans lines
            self._end_line()
            return data.index(b"\n", end) + 1
        return end

    def _newline(self, data: bytes, at: int) -> int:
        """A newline ends the piece, unless the next line goes on as pretty-printed JSON does."""
        end = _reach(_INDENT, data, at)
        if end == len(data):
            return self._hold(data, at)
        indented = data[end - 1] in b" \t"
        if data[end] in b'"}]' or (indented and (self._wrapped or not self._depth)):
            self._buffer.add(data[at:end])
            self._wrapped = True
        else:
            self._end_line()
        return end

    def _follows_key(self) -> bool:
        """Whether an object opening here is some key's value, or the next in a list that is."""
        before = self._buffer.data[-_NEAR:]
        since = self._buffer.size - self._nested_end
        if self._nested_end and 0 < since < _NEAR and before[-since:].strip() == b",":
            return True
        return b'":' in before and bool(_AFTER_KEY.search(before))

    def _end_line(self) -> None:
        self._emit(Kind.CUT if self._depth and not self._nested else Kind.LOOSE)
        self._state, self._depth = Framer._line_start, 0

    def _emit(self, kind: Kind) -> None:
        self._pieces.append(self._buffer.piece(kind))
        self._buffer, self._nested_end = _Buffer(), 0

    def _hold(self, data: bytes, at: int) -> int:
        self._held = data[at:]
        return len(data)


def _reach(pattern: re.Pattern[bytes], data: bytes, at: int) -> int:
    match = pattern.match(data, at)
    return match.end() if match else at
