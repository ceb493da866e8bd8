"""`logs`: what a worker is doing."""

import time
from collections import deque
from collections.abc import Iterator

import click

from cruxd.cli.common import arguments, output, waiting
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.routes import LogPage

_JSON_LINES = 10_000


@click.command()
@arguments.item
@click.option("-f", "--follow", is_flag=True, help="Go on until the run has ended.")
@click.option("--run", metavar="ID", help="Show an earlier run. `cruxd show` gives the ids.")
@click.option("--full", is_flag=True, help="Also show the output of each tool call.")
@arguments.as_json
def logs(item: int, follow: bool, run: str | None, full: bool, as_json: bool) -> None:
    """Show what a thread's worker is doing, or did.

    That is what it says, the tools that it calls, those that fail, and its stderr. With --json,
    the last 10,000 lines are printed as one value, at the end.
    """
    kept: deque[tuple[float | None, str]] = deque(maxlen=_JSON_LINES)
    total = 0
    for page in _pages(follow, item=item, run=run, full=full):
        lines = list(zip(page["times"], page["lines"], strict=True))
        total += len(page["lines"])
        if as_json:
            kept += lines
        elif page["lines"]:
            output.out("\n".join(_timed(*line) for line in lines))
    if as_json:
        value = {"item": item, "run": page["run"], "ended": page["ended"]}
        value |= {"lines": [line for _, line in kept], "times": [at for at, _ in kept]}
        output.out_json(value | {"omitted": total - len(kept)})
    elif not total and page["ended"]:
        output.say(f"The worker left no log. `cruxd show {item}` says how it ended.")
    elif not total:
        output.say(f"Nothing yet. `cruxd logs {item} -f` waits for it.")


def _timed(at: float | None, text: str) -> str:
    if at is None:
        return text
    return time.strftime("%H:%M:%S ", time.localtime(at)) + text.replace("\n", "\n" + " " * 9)


def _pages(follow: bool, **query: object) -> Iterator[LogPage]:
    cursor: str | None = None
    for page in waiting.replies(
        routes.LOGS,
        lambda: {**query, "cursor": cursor, "wait": 20 * follow},  # noqa: B023
        give_up=lambda: not (follow and cursor),  # noqa: B023
    ):
        yield page
        if page["ended"] or not (follow or page["more"]):
            return
        cursor = page["cursor"]
