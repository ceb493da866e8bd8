"""`digest`: the night on one page."""

import sys
import time
from collections.abc import Iterator

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.runs import undelivered
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.routes import (
    DigestList,
    DigestPage,
    DigestRow,
)
from cruxd.system.text import clean, one_line

_LISTS: dict[DigestList, tuple[str, str]] = {
    "needs": ("Needs you", "magenta"),
    "died": ("Died", "red"),
    "reported": ("Reported", "green"),
    "unmerged": ("Closed, but not merged", "yellow"),
    "open": ("Still queued or running", "cyan"),
}


@click.command()
@click.option("--since", type=arguments.DURATION, default="12h", show_default=True)
@click.option("--push", is_flag=True, help="Also send its first line as a push.")
@arguments.as_json
def digest(since: float, push: bool, as_json: bool) -> None:
    """Show what needs you, what died, what reported, and the spend."""
    undelivered.warn()
    page = api.ask(routes.PUSH_DIGEST if push else routes.DIGEST, since=since)
    if as_json:
        return output.emit(True, page, "")
    from rich.console import Console

    console = Console(file=sys.stdout, soft_wrap=True, markup=False, highlight=False, emoji=False)
    for text, style in _lines(page):
        console.print(clean(text), style=style)


def _lines(page: DigestPage) -> Iterator[tuple[str, str]]:
    start = time.strftime("%a %d %b %H:%M", time.localtime(max(0, page["since"])))
    yield f"Since {start}: {page['summary']}", "bold"
    for name, (heading, colour) in _LISTS.items():
        if page[name]:
            yield f"\n{heading}", f"bold {colour}"
        for row in page[name]:
            yield from _row(row, brief=name == "open")
        if more := page["more"][name]:
            yield f"  and {more} older; `crux list` has them all", "dim"
    spend = page["spend"]
    if spend["runs"]:
        yield "\nSpend", "bold"
        shares = ", ".join(f"{slug} ${usd:.2f}" for slug, usd in spend["projects"].items())
        yield (
            f"  ${spend['usd']:.2f} in {spend['runs']} run{'s' * (spend['runs'] != 1)}: {shares}",
            "",
        )
    if spend["unattended_usd"]:
        yield f"  ${spend['unattended_usd']:.2f} of it on runs that no human asked for", ""
    if spend["unpriced"]:
        yield f"  {spend['unpriced']} of the runs ended without giving a cost", ""


def _row(row: DigestRow, *, brief: bool) -> Iterator[tuple[str, str]]:
    yield f"  #{row['item']} {one_line(row['title'], 70)} ({row['project']})", "bold"
    yield f"    {row['line']}", ""
    if brief:
        return
    facts = (
        row["branch"],
        row["diffstat"],
        row["dirty"] and "uncommitted changes",
        row["merged"] and "merged",
        row["cost_usd"] is not None and f"${row['cost_usd']:.2f}",
        row["host"] and f"on {row['host']}",
    )
    if any(facts):
        yield f"    {' · '.join(fact for fact in facts if fact)}", "dim"
    if row["denied"]:
        yield f"    denied: {one_line(', '.join(row['denied']), 200)}", "yellow"
    yield f"    $ {row['command']}", "cyan"
    if row["resume"]:
        yield f"    $ {row['resume']}", "dim"
