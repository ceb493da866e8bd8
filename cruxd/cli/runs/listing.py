"""The list that `ps` prints. This imports no click, so that a plain `ps` can do without it."""

import json
from collections.abc import Sequence
from contextlib import suppress

from cruxd.cli.common import api, output
from cruxd.cli.runs import undelivered, windows
from cruxd.protocol.hosts.routes import HOSTS
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.routes import ListedRun
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.text import one_line, span

_HEADER = ("THREAD", "RUN", "STATE", "PID", "HOST", "PROJECT", "FOR", "MODEL", "COST", "WHAT")
# On a terminal that is too narrow for the last action, these columns give way, in this order.
_SPARED = ("PID", "RUN", "HOST", "PROJECT")
_ROOM_FOR_WHAT = 60


def show(*, as_json: bool) -> None:
    undelivered.warn()
    runs = api.ask(routes.PS)
    output.out(json.dumps(runs) if as_json else table(runs))


def table(runs: Sequence[ListedRun]) -> str:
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
        None if run["cost_usd"] is None else f"${run['cost_usd']:.2f}{'+' * run['estimated']}",
        _what(run),
    )


def _what(run: ListedRun) -> str | None:
    if run["why"]:
        return f"waiting: {run['why']}"
    doing = "reported; waiting for a background task to end" if run["lingering"] else run["doing"]
    unheard = run["unheard"] and f"{run['unheard']} unheard"
    title = run["title"] and one_line(run["title"], 24 if doing else 200)
    return " · ".join(part for part in (title, unheard, doing) if isinstance(part, str)) or None
