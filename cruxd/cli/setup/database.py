"""`database`: moving from SQLite to PostgreSQL."""

import click

from cruxd.cli.common import arguments, output
from cruxd.system import paths


@click.group()
def database() -> None:
    """Move the database from SQLite to PostgreSQL."""


@database.command()
@click.argument("url")
@click.option("--from", "source", metavar="PATH", help="By default, this machine's SQLite file.")
@arguments.as_json
def copy(url: str, source: str | None, as_json: bool) -> None:
    """Copy a SQLite database, whole, into the empty PostgreSQL database at URL.

    Stop the server first. The file is kept. Leave the password out of URL, where other users of
    this machine could see it, and put it in ~/.pgpass or PGPASSWORD.
    """
    import asyncio

    from cruxd.server.store import postgres_at

    target = postgres_at(url)
    from cruxd.server.store.copy import copy

    path = paths.typed(str(source or _own_file()))
    with output.waiting("Copying"):
        counts = asyncio.run(copy(path, target))
    output.emit(as_json, counts, output.table(("TABLE", "ROWS"), sorted(counts.items()), ""))
    output.say(
        f"Copied {path} to {target.name}.\n"
        "Set `database` under [server] to its URL before you run another command."
    )


def _own_file() -> str:
    from cruxd.config import load_config

    configured = load_config().server.database
    if configured and "://" not in configured:
        return configured
    return str(paths.state_dir() / "crux.db")
