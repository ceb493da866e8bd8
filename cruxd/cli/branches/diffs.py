"""`diff`: shows a thread's work."""

import os
import sys
from collections.abc import Iterator

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.branches import routes
from cruxd.system.text import clean, some_of

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@arguments.item
@click.option("--stat", is_flag=True, help="List only the files, and how much each changed.")
@click.option(
    "--into",
    metavar="BRANCH",
    help="The target branch. By default, the one that the thread began from.",
)
@click.option(
    "--uncommitted", is_flag=True, help="Also show untracked files, which are never merged."
)
@arguments.as_json
def diff(item: int, stat: bool, into: str | None, uncommitted: bool, as_json: bool) -> None:
    """Show what merging a thread would add to its target."""
    asked = {"item": item, "stat": stat, "into": into, "uncommitted": uncommitted}
    reply = api.ask(routes.DIFF, **asked, **api.errand(wait=60))
    if reply["cut"]:
        output.say(f"Only the start is shown. `git diff` in {reply['workdir']} has the rest.")
    if as_json:
        return output.out_json(reply)
    if not reply["diff"]:
        output.say(f"#{item} has changed nothing{' that can be shown' * bool(reply['left_out'])}.")
    elif sys.stdout.isatty():
        lines = clean(reply["diff"]).splitlines(keepends=True)
        colours = {} if stat or os.environ.get("NO_COLOR") else _COLOURS
        os.environ.setdefault("LESS", "FRX")  # as git does, so that a short diff just prints
        click.echo_via_pager(
            click.style(line, colours[line[0]]) if line[0] in colours else line for line in lines
        )
    else:
        sys.stdout.write(reply["diff"])  # uncleaned, so that `git apply` can take it
        sys.stdout.flush()
    for remark in _remarks(reply):
        output.say(remark)
    return None


def _remarks(reply: routes.Review) -> Iterator[str]:
    """What the patch does not show. It comes last, where it is still on the screen."""
    into = reply["into"]
    if reply["merged"]:
        yield f"{into} has this work already."
    if reply["conflicts"]:
        yield f"It conflicts with {into} in {some_of(reply['conflicts'])}. This is its own side."
    if reply["uncommitted"]:
        yield "This includes uncommitted work, which no merge does."
    if reply["left_out"]:
        yield f"Not committed, and so in neither this nor a merge: {some_of(reply['left_out'])}."
    if guarded := [file["path"] for file in reply["files"] if file["guarded"]]:
        yield f"It changes tests or CI: {some_of(guarded)}."
    if reply["foreign"]:
        yield f"A merge into {into} would also bring in these commits, which are not its own:"
    for commit in reply["foreign"]:
        maker = f"#{commit['item']}" if commit["item"] else commit["author"]
        yield f"  {commit['commit'][:12]} {commit['subject']} ({maker})"
