"""`digest`: the night on one page."""

import sys
import time
from collections.abc import Iterator

import click

from cruxd.cli.checks import standings
from cruxd.cli.common import api, arguments, output
from cruxd.cli.runs import undelivered, windows
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.routes import DigestList, DigestPage, DigestRow, Spend
from cruxd.system.text import clean, dollars, one_line

_LISTS: dict[DigestList, tuple[str, str]] = {
    "needs": ("Needs you", "magenta"),
    "died": ("Died", "red"),
    "reported": ("Reported", "green"),
    "unmerged": ("Closed or cancelled, but not merged", "yellow"),
    "open": ("Still queued or running", "cyan"),
}
_STANDING_COLOURS: dict[object, str] = {"ready": "green", "failing": "red", "conflict": "yellow"}


@click.command()
@click.option(
    "--since",
    type=arguments.DURATION,
    default="12h",
    show_default=True,
    help="How far back to look.",
)
@click.option("--push", is_flag=True, help="Also send the first line to your phone.")
@arguments.as_json
def digest(since: float, push: bool, as_json: bool) -> None:
    """Show what needs you, what died, what reported, and the spend."""
    undelivered.warn()
    standings.refresh(None, retest=True)
    page = api.ask(routes.PUSH_DIGEST if push else routes.DIGEST, since=since)
    if as_json:
        return output.out_json(page)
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
            yield f"  and {more} older; `cruxd list` has them all", "dim"
    ready = [row for row in page["reported"] if row["command"].startswith("cruxd merge")]
    if sum(not row["siblings"] for row in ready) > 1:
        yield "\nTo land all that is ready, with one run of the tests", "bold"
        yield "  $ cruxd merge --ready --close", "cyan"
    yield from _side_by_side([row for name in _LISTS for row in page[name]])
    if page["spend"]["runs"] or page["windows"]:
        yield "\nSpend", "bold"
    for line in (*_spend(page["spend"]), *windows.lines(page["windows"])):
        yield f"  {line}", ""


def _spend(spend: Spend) -> Iterator[str]:
    if priced := spend["runs"] - spend["unpriced"]:
        paid = {
            slug: usd for slug, usd in spend["projects"].items() if usd or not spend["unpriced"]
        }
        shares = ", ".join(f"{slug} ${usd:.2f}" for slug, usd in paid.items())
        total = "At least " * bool(spend["estimated_usd"]) + f"${spend['usd']:.2f}"
        yield f"{total} in {priced} run{'s' * (priced != 1)}{shares and ': '}{shares}"
    if spend["estimated_usd"]:
        yield f"${spend['estimated_usd']:.2f} of it is estimated"
    if spend["unattended_usd"]:
        yield f"${spend['unattended_usd']:.2f} of it on runs that no human asked for"
    if unpriced := spend["unpriced"]:
        more = "more " * bool(priced)
        yield f"The cost of {unpriced} {more}run{'s' * (unpriced != 1)} is unknown"


def _cost(row: DigestRow) -> str | None:
    if row["cost_usd"] is None and not row["unpriced"]:
        return None
    return dollars(row["cost_usd"], estimated=row["estimated"], incomplete=row["unpriced"] > 0)


def _side_by_side(rows: list[DigestRow]) -> Iterator[tuple[str, str]]:
    groups: dict[int, list[DigestRow]] = {}
    for row in sorted(rows, key=lambda row: row["item"]):
        groups.setdefault(min([row["item"], *row["siblings"]]), []).append(row)
    for group in (group for group in groups.values() if group[1:]):
        yield f"\nChoose one: {one_line(group[0]['title'], 60)}", "bold"
        table = output.table(
            ("THREAD", "AGENT", "CHECKS", "SIZE", "COST"), [*map(_attempt, group)], ""
        )
        yield from ((f"  {line}", "") for line in table.splitlines())


def _attempt(row: DigestRow) -> tuple[str | None, ...]:
    checks = row["checks"]
    state = checks["summary"] if checks and checks["standing"] else row["ending"] or row["line"]
    agent = " ".join(filter(None, (row["cli"], row["model"]))) or None
    return f"#{row['item']}", agent, one_line(state, 40), row["diffstat"], _cost(row)


def _row(row: DigestRow, *, brief: bool) -> Iterator[tuple[str, str]]:
    yield f"  #{row['item']} {one_line(row['title'], 70)} ({row['project']})", "bold"
    checks = None if brief else row["checks"]
    for line in standings.lines(checks) if checks else ():
        yield f"    {line}", _STANDING_COLOURS.get(checks and checks["standing"], "")
    yield f"    {row['line']}", ""
    if brief:
        return
    facts = (
        row["branch"],
        row["diffstat"],
        row["dirty"] and "uncommitted changes",
        row["merged"] and not (checks and checks["standing"] == "merged") and "merged",
        _cost(row),
        row["host"] and f"on {row['host']}",
    )
    if any(facts):
        yield f"    {' · '.join(fact for fact in facts if fact)}", "dim"
    if row["denied"]:
        yield f"    denied: {one_line(', '.join(row['denied']), 200)}", "yellow"
    yield f"    $ {row['command']}", "cyan"
    if row["resume"] and not row["merged"]:
        yield f"    $ {row['resume']}", "dim"
