"""The home page: an inbox, in the order of what the owner must do, with the latest first."""

from collections import defaultdict
from typing import get_args

from cruxd.protocol.branches.merging import Merges
from cruxd.protocol.runs.digest import Digest
from cruxd.protocol.runs.operations import Ps
from cruxd.protocol.threads.operations import Needs
from cruxd.protocol.web.operations import Inbox
from cruxd.server.web.pages import trays, work
from cruxd.server.web.pages.posts import shortened
from cruxd.server.web.pages.trays import Tray
from cruxd.server.web.pages.visit import Page, Visit
from cruxd.server.web.pages.work import MarkedRow

_ROWS = 50
_NEEDS = 20
_NIGHT = 12  # hours
_MERGE_NEWS = 1800  # seconds for which the latest merge is shown, from its start
_ORDER = {"unreachable": -1, "queued": 1}  # Running runs are listed between these two.
_TO_DO: tuple[Tray, ...] = ("blocked", "ready", "failing", "died")


async def screen(visit: Visit) -> Page:
    needs = await visit.ask(Needs)
    shown_needs = shortened(needs[::-1][:_NEEDS])
    inbox = await visit.ask(Inbox)
    digest = await visit.ask(Digest, since=_NIGHT * 3600, limit=_ROWS)
    runs = sorted(await visit.ask(Ps), key=lambda run: _ORDER.get(run["state"], 0))

    jobs = await visit.ask(Merges)
    lately = digest["since"] + _NIGHT * 3600 - _MERGE_NEWS
    merges = [job for job in jobs if not job["done"] or (job is jobs[0] and job["at"] > lately)]
    merging = {each["item"] for job in merges for each in job["results"] if not each["status"]}

    sorted_rows: defaultdict[Tray, list[MarkedRow]] = defaultdict(list)
    for row in sorted(inbox["threads"], key=lambda row: (row["at"], row["item"]), reverse=True):
        if (tray := trays.tray_of(row)) and row["item"] not in merging:
            line, mark = trays.line_of(row, None), trays.mark_of(row, None)
            sorted_rows[tray].append({**row, "line": line, "mark": mark})
    groups = dict.fromkeys(
        tuple(sorted([row["item"], *row["siblings"]])) for row in sorted_rows["attempts"]
    )
    siblings = await work.rows_of(visit, {item for group in groups for item in group})
    heads = [f"{r['item']}:{r['checks']['head']}" for r in sorted_rows["ready"] if r["checks"]]
    values = {
        "needs": shown_needs,
        "trays": {tray: sorted_rows[tray] for tray in get_args(Tray)},
        "attempts": [[siblings[item] for item in group if item in siblings] for group in groups],
        "to_do": len(needs) + len(groups) + sum(len(sorted_rows[tray]) for tray in _TO_DO),
        "ready_heads": " ".join(heads),
        "merges": merges,
        "runs": runs,
        "unmerged": [row for row in digest["unmerged"][::-1] if row["state"] == "done"],
        "older": inbox["older"],
        "spend": digest["spend"],
        "live_usd": sum(run["cost_usd"] or 0 for run in runs),
        "hours": _NIGHT,
        "most": _ROWS,
    }
    return Page("home", values, [need["question"] for need in shown_needs])
