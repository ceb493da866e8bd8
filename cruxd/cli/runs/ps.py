"""`ps`: the open runs, and what each is doing."""

import json
import sys
import time

import click

from cruxd.cli.common import arguments, output, waiting
from cruxd.cli.runs import listing
from cruxd.protocol.runs import routes


@click.command()
@click.option("--watch", is_flag=True, help="Keep the list on screen, until Ctrl-C.")
@arguments.as_json
def ps(watch: bool, as_json: bool) -> None:
    """List the open runs, and what each is doing or waiting for.

    With --watch and --json, one line is printed each time that the list changes.
    """
    if not watch:
        return listing.show(as_json=as_json)
    return _redraw() if sys.stdout.isatty() and not as_json else _print_changes(as_json)


def _redraw() -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as screen:
        for runs in waiting.replies(routes.PS, dict):
            screen.update(Text(listing.table(runs), no_wrap=True), refresh=True)
            time.sleep(1)


def _print_changes(as_json: bool) -> None:
    shown = None
    for runs in waiting.replies(routes.PS, dict):
        if shown != (shown := [{**run, "seconds": 0} for run in runs]):
            output.out(json.dumps(runs) if as_json else f"{listing.table(runs)}\n")
        time.sleep(1)
