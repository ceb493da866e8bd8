"""Feeds a run's growing stdout to the reader of its agent CLI, whatever the run writes there.

A reader spends microseconds on each line or object, which is nothing for an agent's real output and
far too much for a flood of tiny ones. So reading has an allowance of CPU time, which grows with the
bytes read and with the time that the run takes. Real output never uses it up. While it is used up,
`Output` passes over stretches that are slow to read. It still reads every line that stands out from
the flood as a possible result, and the last 64 KB.
"""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from anyio.to_thread import run_sync

from cruxd.agents.interface import Agent
from cruxd.contract.result import Result

_ALLOWANCE = 0.3  # seconds of CPU time, at first and at most
_EARNED_PER_BYTE = 1 / 300e6
_EARNED_PER_SECOND = 0.05
_SLOW = 1 / 60e6  # seconds for each byte

_SLICE = 32 << 10
_LONG_SLICE = 128 << 10  # for output that has proved quick to read
_PROBE = 2 << 10  # what is read between two leaps, to learn whether the flood goes on
_LEAP = 4 << 20
_TAIL = 64 << 10
_HEAD = 4 << 10  # the start of the file, which tells whether it has been written afresh
_TURN = 0.05  # seconds of reading, after which the supervisor looks at its deadline again

# The events with which agent CLIs end a turn, or say their last words, each hold one of these.
_SIGNS = (b'"result"', b".completed", b".failed", b"step_finish", b'"text"', b'message"')
_KEY = b'"result"'  # A long line with this key is a long report, and is read whole.
_PIECE_OF_SPEECH = b'"delta":true'  # One CLI gives its report only in such pieces.
_RARE = 4  # A sign that is more frequent than this in one leap is part of the flood.


class Output:
    def __init__(self, path: Path, agent: Agent) -> None:
        self._agent = agent
        self._fd: int | None = None  # It stays open, so that deleting the file loses nothing.
        with suppress(FileNotFoundError):
            if not os.access(path, os.R_OK):  # A worker can change the mode of its own stdout.
                path.chmod(0o600)
            self._fd = os.open(path, os.O_RDONLY)
        self.grew_at = time.monotonic()
        self.size = 0
        self.behind = False  # The last call of `catch_up` left some of the file unread.
        self._allowance = _ALLOWANCE
        self._start_afresh()

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, *_: object) -> None:
        if self._fd is not None:
            os.close(self._fd)

    def _start_afresh(self) -> None:
        self.reader = self._agent.reader()
        self._offset = self._wanted = 0  # Nothing before `_wanted` is passed over.
        self._head = self._last = b""
        self._slow = False
        self._lost_words = False
        self._keys = 0  # How often the line that is being read has named a result.

    async def catch_up(self) -> None:
        """Reads for a short while, so that no amount of output can put off a deadline."""
        self.behind = False
        if self._fd is None:
            return
        size = self.size = os.fstat(self._fd).st_size
        if self._was_rewritten(self._fd):
            self._start_afresh()
        if size > self._offset + _PROBE * 4:
            await run_sync(self._read, self._fd, size)
        elif size > self._offset:
            self._read(self._fd, size)

    async def finish(self) -> None:
        """Reads the rest, once the run's processes have gone."""
        await self.catch_up()
        while self.behind:
            await self.catch_up()

    def result(self) -> Result | None:
        """What the output amounts to. This blocks, as a huge result takes a while to parse."""
        found = self.reader.result()
        return replace(found, partial=True) if found and self._lost_words else found

    def _was_rewritten(self, fd: int) -> bool:
        """A program that opens /dev/stdout for writing empties the file, and starts again."""
        head, last = self._head, self._last
        return (
            os.pread(fd, len(head), 0) != head
            or os.pread(fd, len(last), self._offset - len(last)) != last
        )

    def _read(self, fd: int, size: int) -> None:
        began = time.monotonic()
        self._earn((began - self.grew_at) * _EARNED_PER_SECOND)
        while self._offset < size and time.monotonic() - began < _TURN:
            flooded = self._allowance < 0 and self._slow and not 0 < self._keys <= _RARE
            if flooded and self._wanted <= self._offset < size - _TAIL:
                self._leap(os.pread(fd, min(_LEAP, size - _TAIL - self._offset), self._offset))
            most = _PROBE if flooded else _LONG_SLICE if self._offset and not self._slow else _SLICE
            if not (chunk := os.pread(fd, min(most, size - self._offset), self._offset)):
                break  # The file has just been emptied.
            if self._offset + len(chunk) < size:  # A leap must not begin inside a short line.
                chunk = chunk[: chunk.rfind(b"\n") + 1] or chunk
            self._feed(chunk)
        self.grew_at, self.behind = time.monotonic(), self._offset < size

    def _feed(self, chunk: bytes) -> None:
        began = time.thread_time()
        self.reader.feed(chunk)
        spent = time.thread_time() - began
        self._slow = spent > len(chunk) * _SLOW
        self._earn(len(chunk) * _EARNED_PER_BYTE - spent)
        if self._offset == len(self._head) < _HEAD:
            self._head += chunk[:_HEAD]
        self._offset += len(chunk)
        _, newline, line = (self._last[1 - len(_KEY) :] + chunk).rpartition(b"\n")
        self._keys = line.count(_KEY) + (0 if newline else self._keys)
        self._last = chunk[-_HEAD:]

    def _earn(self, seconds: float) -> None:
        # The floor lets the allowance recover soon after a flood has ended.
        self._allowance = max(min(self._allowance + seconds, _ALLOWANCE), -_ALLOWANCE)

    def _leap(self, ahead: bytes) -> None:
        """Moves on to the first line that may be a result, or else to the last line in sight."""
        in_line = not self._last.endswith(b"\n")
        signs = [at for sign in _SIGNS if (at := _first_if_rare(ahead, sign)) >= 0]
        goal = min(signs, default=len(ahead))
        skipped = ahead.rfind(b"\n", 0, goal) + 1
        if not skipped and in_line:  # The flood is one endless line.
            skipped = max(goal - _HEAD, 0)
        if signs:
            self._wanted = self._offset + min(goal + _HEAD, _end_of_line(ahead, goal))
        if skipped and in_line:
            self.reader.feed(b"\n")
        if skipped:
            self._lost_words |= ahead.find(_PIECE_OF_SPEECH, 0, skipped) >= 0
            self._offset, self._last = self._offset + skipped, ahead[skipped - 1 : skipped]


def _first_if_rare(data: bytes, sign: bytes) -> int:
    first = at = data.find(sign)
    for _ in range(_RARE):
        if at < 0 or (at := data.find(sign, at + 1)) < 0:
            return first
    return -1


def _end_of_line(data: bytes, at: int) -> int:
    return data.find(b"\n", at) + 1 or len(data)
