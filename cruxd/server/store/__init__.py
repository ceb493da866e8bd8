"""The database: all SQL, and the transactions that run it."""

from importlib.util import find_spec
from pathlib import Path

from cruxd.server.store.database import Database, Row, Tx
from cruxd.server.store.sqlite import Sqlite
from cruxd.system.errors import Refusal

__all__ = ["Database", "Row", "Tx", "database_at"]


def database_at(location: str) -> Database:
    if "://" not in location:
        return Sqlite(Path(location).expanduser())
    if not location.startswith(("postgresql://", "postgres://")):
        raise Refusal("A database is the path of a SQLite file, or a postgresql:// URL.")
    if not find_spec("asyncpg"):
        raise Refusal(
            "PostgreSQL needs cruxd's `postgres` extra, which is not installed.\n"
            "In cruxd's checkout, run `pip install '.[postgres]'`."
        )
    from cruxd.server.store.postgres import Postgres

    return Postgres(location)
