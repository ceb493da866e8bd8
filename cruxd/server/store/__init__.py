"""The database: its engines, its migrations, and the transactions that run each feature's SQL."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cruxd.server.store.database import Database, Tx
from cruxd.server.store.sql import SqlFile
from cruxd.server.store.sqlite import Sqlite
from cruxd.system.errors import Refusal

if TYPE_CHECKING:
    from cruxd.server.store.postgres import Postgres

__all__ = ["Database", "SqlFile", "Tx", "database_at", "postgres_at"]


def database_at(location: str) -> Database:
    return postgres_at(location) if "://" in location else Sqlite(Path(location).expanduser())


def postgres_at(url: str) -> "Postgres":
    if not url.startswith(("postgresql://", "postgres://")):
        raise Refusal("A database's URL must start with postgresql://.")
    if not find_spec("asyncpg"):
        raise Refusal(
            "PostgreSQL needs cruxd's `postgres` extra, which is not installed.\n"
            "In cruxd's checkout, run `pip install '.[postgres]'`."
        )
    from cruxd.server.store.postgres import Postgres

    return Postgres(url)
