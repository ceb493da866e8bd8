"""Reads the files in which a run shows its progress, a bounded piece at a time.

A worker can write these files, so they are hints, and none is followed through a link.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.sandbox.conversations import stand_in_for
from cruxd.system import files

_LONGEST_LINE = 2 << 20
_PIECE = 8 << 20


def expected_transcript(spec: Spec) -> Path | None:
    """Where the transcript should be just now. A sandbox has a folder of its own for it."""
    if not spec.likely_transcript:
        return None
    usual = Path(spec.likely_transcript)
    lent = stand_in_for(usual.parent, spec.run)
    return lent / usual.name if os.path.isdir(lent) else usual


def transcript(spec: Spec, last_seen: Path | None = None) -> Path | None:
    """A search takes longer with every thread that has ever run, so it comes last."""
    if not (spec.transcripts and spec.session_id):
        return None
    for path in (last_seen, expected_transcript(spec)):
        if path and os.path.isfile(path):
            return path
    return spec.agent.transcript(Path(spec.transcripts), spec.session_id)


def streams(folder: RunFolder, spec: Spec) -> bool:
    return spec.agent.streams(folder.read("keeper.sh"))


class Tail:
    """A place in a growing file. `more` says that the last read stopped short of its end."""

    def __init__(self, offset: int = 0) -> None:
        self.offset = offset
        self.more = False

    def skip_to_last(self, size: int, path: Path | None) -> None:
        with suppress(OSError):
            self.offset = max(self.offset, path.lstat().st_size - size if path else 0)

    def lines(self, path: Path | None, *, over: bool = False) -> Iterator[bytes]:
        """The next whole lines. Of a line that is too long to hold, only the start is given."""
        self.more = False
        if not path:
            return
        with suppress(OSError), files.open_plain(path) as file:
            file.seek(max(self.offset - 1, 0))
            at_start, end = not self.offset or file.read(1) == b"\n", self.offset + _PIECE
            self.more = True
            while self.offset < end:
                piece = file.readline(_LONGEST_LINE)
                whole = piece.endswith(b"\n")
                if not (whole or (over and piece) or len(piece) == _LONGEST_LINE):
                    self.more = False  # Whatever follows is still being written.
                    return
                self.offset += len(piece)
                if at_start:
                    yield piece
                at_start = whole
