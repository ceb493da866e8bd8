"""`tail`: events as JSON lines, from a cursor that survives restarts."""

import os
import select
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import click

from cruxd.cli.common import arguments, output, waiting
from cruxd.cli.threads.named_projects import warn_if_unknown
from cruxd.protocol.threads import routes
from cruxd.protocol.wire import remote_url
from cruxd.system import identity, paths
from cruxd.system.json_store import JsonStore

_LONGEST_POLL = 60  # A tail that is killed still counts as present until its poll would end.


@click.command()
@click.option(
    "--project",
    "only",
    metavar="SLUG",
    multiple=True,
    help="The project. By default, this folder's. It may be repeated.",
)
@click.option(
    "--topics",
    default=",".join(get_args(routes.Topic)),
    show_default=True,
    help="What to print: changes to threads (items), posts (activities), answers (decisions).",
)
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 3600),
    default=60,
    help="How many seconds --once waits. It also sets each long poll, up to 60.",
)
@click.option(
    "--actor",
    metavar="WHO",
    help="Follow as this agent: print its messages, and hide its own events.",
)
@click.option("--once", is_flag=True, help="Exit after the first events, or after one interval.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def tail(only: Sequence[str], topics: str, interval: float, actor: str | None, once: bool) -> None:
    """Print one JSON line for each event, as soon as it commits.

    A restart may repeat an event, and never drops one. The first tail starts at the oldest
    thread that is still open.
    """
    for slug in only:
        warn_if_unknown(slug)
    state, slugs = paths.writable_state_dir(), sorted({*only} or {arguments.project_or_here(None)})
    topics = ",".join(sorted({topic.strip() for topic in topics.split(",")}))
    # A sandbox has an empty state folder, so an exec lead is given its cursor and host apart.
    cursors = JsonStore(Path(os.environ.get("CRUX_CURSORS") or state, "cursors.json"))
    key = " ".join((remote_url() or "local", ",".join(slugs), actor or "-", topics))
    saved = cursors.read().get(key)
    cursor = saved if isinstance(saved, int) else None
    query = {
        "project": None if slugs[1:] else slugs[0],
        "topics": topics,
        "actor": actor,
        "host": os.environ.get("CRUX_HOST") or identity.folder_id(state),
    }
    deadline = time.monotonic() + interval

    def request() -> dict[str, object]:
        wait = max(deadline - time.monotonic(), 0) if once else interval
        return {**query, "after": cursor, "wait": min(wait, _LONGEST_POLL)}

    def should_stop() -> bool:
        return _reader_has_gone() or (once and time.monotonic() >= deadline)

    for reply in waiting.replies(routes.TAIL, request, give_up=should_stop):
        events = [event for event in reply["events"] if not slugs[1:] or event["project"] in slugs]
        for event in events:
            output.out_json(event)
        if reply["cursor"] != cursor:  # Saving only after the flush means no event is dropped.
            with cursors.edit() as entries:
                entries[key] = reply["cursor"]
        # A request with no cursor only fetches one, so it does not count as having looked.
        if (once and events) or (cursor is not None and should_stop()):
            return
        cursor = reply["cursor"]


def _reader_has_gone() -> bool:
    """On a quiet project no write fails, so a tail that nobody reads would still look present."""
    watch = select.poll()
    watch.register(sys.stdout, 0)  # `poll` reports errors and hang-ups even with no mask.
    return bool(watch.poll(0))
