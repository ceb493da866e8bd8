"""Remembers the highest thread number outside the database, so that no number is used twice.

A thread's number also names its branch, its worktree and its links. A database that was restored
from a backup, or started afresh, would give those numbers to new threads.
"""

import os
from contextlib import suppress
from pathlib import Path

_WIDTH = 20


class Numbering:
    def __init__(self) -> None:
        self.highest = 0
        self._file: Path | None = None

    def keep_in(self, file: Path) -> None:
        self._file = file
        with suppress(OSError, ValueError):
            self.highest = int(file.read_bytes())

    def note(self, number: int) -> None:
        """Call it once a thread has committed. The database has the number too, so no fsync is due.

        The record is overwritten at a fixed width, which needs no room on a full disk.
        """
        if number <= self.highest:
            return
        self.highest = number
        if self._file:
            flags = os.O_WRONLY | os.O_CREAT
            with suppress(OSError), open(os.open(self._file, flags, 0o600), "wb") as file:
                file.write(b"%-*d\n" % (_WIDTH, number))
