"""The database: all SQL, and the transactions that run it."""

from pathlib import Path

from cruxd.server.store.database import Database, Row, Tx
from cruxd.server.store.sqlite import Sqlite

__all__ = ["Database", "Row", "Tx", "database_at"]


def database_at(location: str) -> Database:
    return Sqlite(Path(location).expanduser())
