"""`tail`: events as JSON lines, from a cursor that survives restarts."""

import json
import select
import sys
import time

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.threads.commands import warn_if_unknown
from cruxd.protocol.threads import routes
from cruxd.protocol.wire import remote_url
from cruxd.system import identity, paths
from cruxd.system.errors import Unreachable
from cruxd.system.json_store import JsonStore

_LONGEST_POLL = 60  # A tail that is killed still counts as present until its poll would end.


@click.command()
@arguments.project
@click.option("--topics", default="items,activities,decisions", show_default=True)
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 3600),
    default=60,
    help="Seconds that --once waits, and in one long poll (at most 60).",
)
@click.option("--actor", metavar="WHO", help="Show as present, and hide your own events.")
@click.option("--once", is_flag=True, help="Exit after the first events, or after one interval.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def tail(project: str | None, topics: str, interval: float, actor: str | None, once: bool) -> None:
    """Print one JSON line for each event, as soon as it commits.

    A restart may repeat an event, and never drops one. The first tail starts at the oldest
    thread that is still open.
    """
    warn_if_unknown(project)
    state, project = paths.writable_state_dir(), arguments.project_or_here(project)
    topics = ",".join(sorted({topic.strip() for topic in topics.split(",")}))
    cursors = JsonStore(state / "cursors.json")
    key = " ".join((remote_url() or "local", project, actor or "-", topics))
    saved = cursors.read().get(key)
    cursor = saved if isinstance(saved, int) else None
    query = {
        "project": project,
        "topics": topics,
        "actor": actor,
        "host": identity.folder_id(state),
    }
    away, deadline = False, time.monotonic() + interval
    while not _reader_has_gone():
        wait = min(max(deadline - time.monotonic(), 0) if once else interval, _LONGEST_POLL)
        try:
            reply = api.ask(routes.TAIL, after=cursor, wait=wait, **query)
        except Unreachable as trouble:
            if once and time.monotonic() >= deadline:
                raise
            if not away:
                output.say(f"{trouble} Still trying.")
            away = True
            time.sleep(0.5)
            continue
        for event in reply["events"]:
            output.out(json.dumps(event))
        if reply["cursor"] != cursor:  # Saving only after the flush means no event is dropped.
            with cursors.edit() as entries:
                entries[key] = reply["cursor"]
        if once and (reply["events"] or (cursor is not None and time.monotonic() >= deadline)):
            return
        cursor, away = reply["cursor"], False


def _reader_has_gone() -> bool:
    """On a quiet project no write fails, so a tail that nobody reads would still look present."""
    watch = select.poll()
    watch.register(sys.stdout, 0)  # `poll` reports errors and hang-ups even with no mask.
    return bool(watch.poll(0))
