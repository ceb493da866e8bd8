"""The screens that list things. Each asks the API's own operations for what its template shows."""

from typing import get_args

from cruxd.protocol.changes.names import GateName
from cruxd.protocol.changes.operations import SwarmStatus
from cruxd.protocol.runs.operations import Ps
from cruxd.protocol.schedules.operations import Schedules
from cruxd.protocol.threads.operations import List, Projects
from cruxd.protocol.web.operations import Timeline
from cruxd.server.threads.states import CLOSED
from cruxd.server.web.pages import trays, work
from cruxd.server.web.pages.chart import Axis
from cruxd.server.web.pages.visit import Page, Visit

_ROWS = 50


async def threads(visit: Visit) -> Page:
    filters = visit.given("project", "state", "search")
    found = await visit.ask(List, **filters, **visit.given("before"), limit=_ROWS + 1)
    closed_match = False
    if "search" in filters and filters.get("state", "open") == "open" and len(found) <= _ROWS:
        everywhere = await visit.ask(List, **filters | {"state": "all"}, limit=_ROWS + 1)
        closed_match = any(row["state"] in CLOSED for row in everywhere)
    sums = await work.rows_of(visit, [row["id"] for row in found[:_ROWS]])
    rows = [
        {**row, "mark": summed["mark"], "line": trays.line_of(summed, row["status"])}
        for row in found[:_ROWS]
        if (summed := sums[row["id"]])
    ]
    values = {
        "rows": rows,
        "closed_match": closed_match,
        "filters": filters,
        "newer": bool(visit.given("before")),
        "older": len(found) > _ROWS and filters | {"before": found[_ROWS - 1]["id"]},
        "projects": [project["slug"] for project in await visit.ask(Projects)],
    }
    return Page("threads", values)


async def queue(visit: Visit) -> Page:
    runs = await visit.ask(Ps)
    values = {
        "started": [run for run in runs if run["state"] != "queued"],
        "waiting": [run for run in runs if run["state"] == "queued"],
        "schedules": await visit.ask(Schedules),
        "projects": [project["slug"] for project in await visit.ask(Projects)],
        "most": _ROWS,
    }
    return Page("queue", values)


async def projects(visit: Visit) -> Page:
    return Page("projects", {"projects": await visit.ask(Projects)})


async def board(visit: Visit) -> Page:
    shown = await visit.ask(SwarmStatus, **visit.given("project"))
    gates = {
        gate: [change for change in shown["changes"] if change["gate"] == gate]
        for gate in (*get_args(GateName), None)
    }
    runs = {run["run"]: run["state"] for run in await visit.ask(Ps)}
    findings = [
        standing["evidence"]["findings"] or ""
        for change in shown["changes"]
        for standing in change["gates"]
        if standing["evidence"]
    ]
    return Page("board", {"board": shown, "gates": gates, "runs": runs}, findings)


async def timeline(visit: Visit) -> Page:
    night = await visit.ask(Timeline, **visit.given("hours", "since", "until"))
    since, until = night["since"], night["until"]
    axis, hours = Axis(since, until), None
    if not visit.given("since", "until"):
        spans = [(run["started_at"], run["ended_at"]) for run in night["runs"]]
        axis, hours = Axis.fitting(spans, since, until), round((until - since) / 3600)
    return Page("timeline", {"night": night, "axis": axis, "hours": hours})
