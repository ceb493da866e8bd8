"""`database`: restoring it, and moving from SQLite to PostgreSQL."""

import click

from cruxd.cli.common import arguments, output
from cruxd.protocol.wire import remote_url
from cruxd.system import identity, paths
from cruxd.system.errors import Refusal
from cruxd.system.files import locked


@click.group()
def database() -> None:
    """Restore the database, or move it to PostgreSQL."""


@database.command()
@click.argument("url")
@click.option(
    "--from", "source", metavar="PATH", help="The SQLite file to copy. By default, this machine's."
)
@arguments.as_json
def copy(url: str, source: str | None, as_json: bool) -> None:
    """Copy a SQLite database, whole, into the empty PostgreSQL database at URL.

    Stop the server first. The file is kept. Leave the password out of URL, where other users of
    this machine could see it, and put it in ~/.pgpass or PGPASSWORD.
    """
    import asyncio

    from cruxd.config import load_config
    from cruxd.server.store import postgres_at

    target = postgres_at(url)
    from cruxd.server.store.copy import copy

    path = (
        paths.typed(source)
        if source
        else load_config().server.sqlite_file() or paths.database_file()
    )
    with output.waiting("Copying"):
        counts = asyncio.run(copy(path, target))
    output.emit(as_json, counts, output.table(("TABLE", "ROWS"), sorted(counts.items()), ""))
    output.say(
        f"Copied {path} to {target.name}.\n"
        "Set `database` under [server] to its URL before you run another command."
    )


@database.command()
@click.argument("backup", required=False)
@click.option("--empty", is_flag=True, help="Start afresh, with no threads.")
def restore(backup: str | None, empty: bool) -> None:
    """Put BACKUP in the place of this machine's SQLite database. Workers go on.

    The database that was there is kept under another name. No thread number is used again.
    """
    from cruxd.cli.common.ondemand import ensure_daemon, stop_daemon
    from cruxd.config import load_config
    from cruxd.server.store import sqlite_file

    if empty == bool(backup):
        raise click.UsageError("Name a backup, or pass --empty.")
    if remote_url() or not (path := load_config().server.sqlite_file()):
        raise Refusal("The database is not a SQLite file on this machine. Restore it where it is.")
    state, source = paths.writable_state_dir(), paths.typed(backup) if backup else None
    if source:
        sqlite_file.check_backup(source)
    with locked(state / "start.lock", patience=60):  # No command may start a daemon meanwhile.
        stop_daemon()
        with identity.sole(state, "server"):
            aside = sqlite_file.restore(path, source)
    ensure_daemon()
    output.say(f"{path} is now {f'a copy of {source}' if source else 'empty'}.")
    if aside:
        output.say(f"The database that was there is kept as {aside}.")
    output.say("`cruxd doctor` lists any outcomes whose runs it does not know.")


@database.command()
@arguments.as_json
def reclaim(as_json: bool) -> None:
    """After a restore, make a thread for each outcome that the database does not know."""
    from cruxd.cli.runs import undelivered

    moved = undelivered.reclaim(paths.state_dir())
    lines = [f"The outcome of run {run} is now on #{item}." for run, item in moved.items()]
    output.emit(as_json, moved, "\n".join(lines) or "The database knows every run that ended here.")
