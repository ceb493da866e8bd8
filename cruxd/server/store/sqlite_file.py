"""The SQLite file itself: migrating it, noticing that it was swapped, and putting a backup back."""

import os
import shlex
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from cruxd.server.store.sql import check_version, migrations
from cruxd.system.errors import Refusal
from cruxd.system.files import locked, sync_dir, write
from cruxd.system.linux import disk

SCRIPTS = migrations("INTEGER PRIMARY KEY")
_OLDEST = (3, 35)  # This version brought RETURNING.
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN")


def migrate(path: Path, scripts: list[str]) -> None:
    """Brings the file up to date in one transaction, after a backup."""
    if sqlite3.sqlite_version_info < _OLDEST:
        raise Refusal(
            f"This Python has SQLite {sqlite3.sqlite_version}, and cruxd needs 3.35 or later.\n"
            "Install cruxd with a Python that has a newer one, such as uv's or conda's."
        )
    if not path.exists():  # The journal inherits the mode of the file.
        write(path, b"")
    with (
        locked(_beside(path, ".flock"), patience=60),
        closing(sqlite3.connect(path, isolation_level=None)) as db,
    ):
        [version] = db.execute("PRAGMA user_version").fetchone()
        check_version(str(path), version, len(scripts))
        if 0 < version < len(scripts):
            back_up(db, _beside(path, f".v{version}.backup"))
        db.execute("PRAGMA journal_mode=WAL")  # A backup may have been saved in another mode.
        if version < len(scripts):
            pending = "\n".join(scripts[version:])
            done = f"PRAGMA user_version={len(scripts)}"
            db.executescript(f"BEGIN IMMEDIATE; {pending}\n{done}; COMMIT")


def back_up(db: sqlite3.Connection, path: Path) -> None:
    write(path, b"")
    with closing(sqlite3.connect(path)) as copy:
        db.backup(copy)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(_DAMAGE)


def lacks_room(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return disk.is_full(error)
    return getattr(error, "sqlite_errorname", "") in _NO_ROOM


def damage_in(db: sqlite3.Connection) -> str | None:
    """Reads the whole database, and describes the first damage that it finds."""
    try:
        [finding] = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        finding = str(error)
    return None if finding == "ok" else " ".join(finding.split())


def damage_at(path: Path) -> str | None:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        return damage_in(db)


def damaged(path: Path, finding: object) -> str:
    return (
        f"The database {path} is damaged ({finding}), so nothing more is written to it.\n"
        "Run `cruxd database restore BACKUP`, or `cruxd database restore --empty` to start afresh. "
        "Workers go on, and their outcomes are kept."
    )


class OpenFiles:
    """The database and its write-ahead log, as they were when a connection opened them.

    A connection goes on using a file that has been deleted or renamed over. Its commits would
    succeed, and be gone at the next start.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._log = path, _beside(path.resolve(), "-wal")
        self._inodes = _inode(path), _inode(self._log)
        self._written = self._last_write()

    def are_in_place(self) -> bool:
        return (_inode(self._path), _inode(self._log)) == self._inodes

    def were_written(self) -> bool:
        """Whether the database file has been written since this was last asked."""
        before, self._written = self._written, self._last_write()
        return before != self._written

    def _last_write(self) -> int | None:
        try:
            return os.stat(self._path).st_mtime_ns
        except OSError:
            return None

    def rescue(self, db: sqlite3.Connection) -> str:
        """Saves what the connection still holds under a new name, and says how to go on."""
        if _inode(self._path) != self._inodes[0] and _inode(self._log) == self._inodes[1]:
            for stale in (self._log, _beside(self._path.resolve(), "-shm")):
                stale.unlink(missing_ok=True)  # SQLite would replay it into the new file.
        found = f"The database {self._path} was deleted or replaced while it was in use"
        afresh = "`cruxd daemon --restart` goes on with whatever is there now"
        saved = _beside(self._path, f".rescued-{time.strftime('%Y%m%d-%H%M%S')}")
        try:
            back_up(db, saved)
        except (sqlite3.Error, OSError) as error:
            return f"{found}, and what it held could not be saved ({error}).\n{afresh}."
        return (
            f"{found}, so nothing more is written to it. All that it held has been saved.\n"
            f"`cruxd database restore {shlex.quote(str(saved))}` brings that back, and {afresh}."
        )


def _inode(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def check_backup(backup: Path) -> None:
    if not backup.is_file():
        raise Refusal(f"There is no file {backup}, so nothing was changed.", "not_found")
    if finding := damage_at(backup):
        raise Refusal(f"{backup} is damaged too ({finding}), so nothing was changed.")
    with closing(sqlite3.connect(backup)) as db:
        [version] = db.execute("PRAGMA user_version").fetchone()
    if not version:
        raise Refusal(f"{backup} is not a cruxd database, so nothing was changed.")
    check_version(str(backup), version, len(SCRIPTS))


def restore(path: Path, backup: Path | None) -> Path | None:
    """Puts a backup, or nothing, in the database's place. Returns where the old one has gone.

    No server may have the database open.
    """
    path = path.resolve()
    draft, aside = _beside(path, ".restoring"), _beside(path, f".replaced-{time.time_ns()}")
    if backup:
        with closing(sqlite3.connect(backup)) as db:
            back_up(db, draft)
    for suffix in ("-wal", "-shm", ""):  # The log goes first, so that it never meets a new file.
        if _beside(path, suffix).exists():
            _beside(path, suffix).rename(_beside(aside, suffix))
    if backup:
        draft.rename(path)
    sync_dir(path.parent)
    return aside if aside.exists() else None
