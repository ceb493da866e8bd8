"""`diff`: shows a thread's work."""

import os
import sys

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.branches import routes
from cruxd.system.text import clean

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@arguments.item
@click.option("--stat", is_flag=True, help="Only the files, and how much each changed.")
@arguments.as_json
def diff(item: int, stat: bool, as_json: bool) -> None:
    """Show a thread's work, committed or not."""
    reply = api.ask(routes.DIFF, item=item, stat=stat, **api.errand(wait=60))
    if reply["cut"]:
        output.say(f"Only the start is shown. `git diff` in {reply['workdir']} has the rest.")
    if as_json:
        output.emit(True, reply, "")
    elif not reply["diff"]:
        output.say(f"#{item} has changed nothing.")
    elif sys.stdout.isatty():
        lines = clean(reply["diff"]).splitlines(keepends=True)
        colours = {} if stat or os.environ.get("NO_COLOR") else _COLOURS
        os.environ.setdefault("LESS", "FRX")  # as git does, so that a short diff just prints
        click.echo_via_pager(
            click.style(line, colours[line[0]]) if line[0] in colours else line for line in lines
        )
    else:
        sys.stdout.write(reply["diff"])  # uncleaned, so that `git apply` can take it
