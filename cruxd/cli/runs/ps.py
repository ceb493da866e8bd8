"""`ps`: the open runs, and what each is doing."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import click

from cruxd.cli.common import api, arguments, output, waiting
from cruxd.cli.runs import windows
from cruxd.protocol.hosts.routes import HOSTS
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.routes import ListedRun
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.text import one_line, span

_HEADER = ("THREAD", "RUN", "STATE", "PID", "HOST", "PROJECT", "FOR", "MODEL", "COST", "WHAT")
# On a terminal that is too narrow for the last action, these columns give way, in this order.
_SPARED = ("PID", "RUN", "HOST", "PROJECT")
_ROOM_FOR_WHAT = 60


@click.command()
@click.option("--watch", is_flag=True, help="Keep the list on screen, until Ctrl-C.")
@arguments.as_json
def ps(watch: bool, as_json: bool) -> None:
    """List the open runs, and what each is doing or waiting for.

    With --watch and --json, one line is printed each time that the list changes.
    """
    if not watch:
        runs = api.ask(routes.PS)
        return output.out(json.dumps(runs) if as_json else _table(runs))
    return _redraw() if sys.stdout.isatty() and not as_json else _print_changes(as_json)


def _redraw() -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as screen:
        for runs in waiting.replies(routes.PS, dict):
            screen.update(Text(_table(runs), no_wrap=True), refresh=True)
            time.sleep(1)


def _print_changes(as_json: bool) -> None:
    shown = None
    for runs in waiting.replies(routes.PS, dict):
        if shown != (shown := [{**run, "seconds": 0} for run in runs]):
            output.out(json.dumps(runs) if as_json else f"{_table(runs)}\n")
        time.sleep(1)


def _table(runs: Sequence[ListedRun]) -> str:
    columns = dict(zip(_HEADER, zip(_HEADER, *map(_row, runs), strict=True), strict=True))
    widths = {name: max(len(str(cell)) + 2 for cell in cells) for name, cells in columns.items()}
    widths["WHAT"] = min(widths["WHAT"], _ROOM_FOR_WHAT)
    for name in _SPARED:
        if 0 < output.terminal_width() < sum(widths[kept] for kept in columns):
            del columns[name]
    rows = list(zip(*columns.values(), strict=True))[1:]
    return "\n".join([output.table(list(columns), rows, "No open runs."), *_windows()])


def _windows() -> list[str]:
    with suppress(Refusal, Unreachable):  # Only a user may list the hosts.
        return windows.lines([w for host in api.ask(HOSTS) for w in host["windows"]])
    return []


def _row(run: ListedRun) -> tuple[object, ...]:
    return (
        f"#{run['item']}" if run["item"] else run["actor"],
        *(run["run"], run["state"], run["pid"], run["host"], run["project"]),
        span(run["seconds"]),
        run["model"] or run["cli"],
        None if run["cost_usd"] is None else f"{'~' * run['estimated']}${run['cost_usd']:.2f}",
        _what(run),
    )


def _what(run: ListedRun) -> str | None:
    if run["why"]:
        return f"waiting: {run['why']}"
    doing = "reported; waiting for a background task to end" if run["lingering"] else run["doing"]
    unheard = run["unheard"] and f"{run['unheard']} unheard"
    title = run["title"] and one_line(run["title"], 24 if doing else 200)
    return " · ".join(part for part in (title, unheard, doing) if isinstance(part, str)) or None
