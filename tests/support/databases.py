"""The database that a test gets: a SQLite file or, under `make test-postgres`, PostgreSQL."""

import hashlib
import os

from tests.support.postgres import VARIABLE, create_database, psql

CLUSTER = os.environ.get(VARIABLE)
_KEPT = 20  # each takes 9 MB, and no test uses this many
_made = []


def fresh_database(folder):
    """The same one if asked twice for the same folder."""
    if not CLUSTER:
        return str(folder / "crux.db")
    name = "test_" + hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    if name not in _made:
        _made.append(name)
    if len(_made) > _KEPT:
        psql(
            CLUSTER,
            f"SELECT 'DROP DATABASE ' || datname FROM pg_database WHERE datname = '{_made.pop(0)}' "
            "AND oid NOT IN (SELECT datid FROM pg_stat_activity WHERE datid IS NOT NULL) \\gexec",
        )
    return create_database(CLUSTER, name)
