"""Lends a run its own conversation, and no other, and hands it back for the user to resume."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from cruxd.agents.footprint import Conversations
from cruxd.system.folders import delete


def stand_in_for(folder: Path, run: str) -> Path:
    return folder.with_name(f"crux-{run}")


class Loan(BaseModel):
    """The stand-in is beside the real folder, so files go between them with no copying."""

    folder: str
    run: str
    lent: list[str]  # paths below the folder
    kept: list[str]  # globs
    journaled: tuple[str, str] | None = None

    @classmethod
    def of(cls, state: Path, conversations: Conversations, run: str) -> "Loan":
        folder = state / conversations.folder
        lent = _plain_files(folder, list(conversations.lent))
        return cls(
            folder=str(folder),
            run=run,
            lent=lent,
            kept=list(conversations.kept),
            journaled=conversations.journaled,
        )

    @property
    def stand_in(self) -> Path:
        return stand_in_for(Path(self.folder), self.run)

    def lend(self) -> None:
        self.stand_in.mkdir(0o700, parents=True, exist_ok=True)
        for name in sorted(self.lent, reverse=True):  # A journal goes first, and comes back last.
            (self.stand_in / name).parent.mkdir(parents=True, exist_ok=True)
            (self.stand_in / name).unlink(missing_ok=True)  # An earlier launch may have left it.
            try:
                os.link(Path(self.folder, name), self.stand_in / name)
            except OSError:  # Not every file system has hard links.
                shutil.copyfile(Path(self.folder, name), self.stand_in / name)

    def hand_back(self) -> None:
        kept = sorted(_plain_files(self.stand_in, self.kept))
        if self.journaled and self.journaled[0] in kept and self.journaled[1] not in kept:
            Path(self.folder, self.journaled[1]).unlink(missing_ok=True)
        for name in kept:
            home = Path(self.folder, name)
            if name in self.lent or not os.path.lexists(home):
                with suppress(NotADirectoryError, FileExistsError):
                    home.parent.mkdir(0o700, parents=True, exist_ok=True)
                    shutil.move(self.stand_in / name, home)
        delete(self.stand_in)


def _plain_files(folder: Path, patterns: list[str]) -> list[str]:
    """The regular files that match, with no symbolic link on the way to them."""
    real = folder.resolve()
    return [
        str(path.relative_to(real))
        for path in {path for pattern in patterns for path in real.glob(pattern)}
        if stat.S_ISREG(path.lstat().st_mode) and path.resolve() == path
    ]
