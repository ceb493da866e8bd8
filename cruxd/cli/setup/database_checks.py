"""What `doctor` can tell about the database, and about runs that the database has lost."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cruxd.cli.runs import undelivered
from cruxd.config import Config
from cruxd.host.runs.folder import open_runs
from cruxd.host.setup.doctor import Check
from cruxd.protocol.wire import remote_url
from cruxd.system.errors import Refusal, Unreachable


def of_file(config: Config) -> Iterator[Check]:
    """Reads all of it, because a server notices damage only in the pages that it uses."""
    from cruxd.server.store import sqlite_file

    if remote_url() or not (path := config.server.sqlite_file()):
        return
    try:
        finding = sqlite_file.damage_at(path)
    except sqlite3.Error as error:
        yield Check("database", "fail", f"{path} cannot be read: {error}")
        return
    if finding:
        yield Check("database", "fail", *sqlite_file.damaged(path, finding).split("\n"))
    else:
        yield Check("database", "ok", f"{path} is whole")


def of_runs(state: Path) -> Iterator[Check]:
    lost = []
    with suppress(Refusal, Unreachable):  # The check of the server has reported that already.
        specs = filter(None, (folder.spec() for folder in open_runs(state)))
        lost = [spec for spec in specs if not undelivered.is_known(spec.item, spec.run)]
    if lost:
        names = ", ".join(f"#{spec.item}" if spec.item else spec.run for spec in lost)
        detail = f"the database does not know this machine's runs of {names}"
        fix = (
            "It was restored, or is another server's. Restore a later one or, once they have "
            "ended, run `cruxd database reclaim`."
        )
        yield Check("runs", "fail", detail, fix)
    for line in undelivered.waiting(state):
        yield Check("undelivered", "warn", line)
