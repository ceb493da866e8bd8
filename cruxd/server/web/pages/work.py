"""What the thread and review screens both say of a thread's work."""

from collections.abc import Iterable
from dataclasses import dataclass

from cruxd.protocol.branches.merging import Merges
from cruxd.protocol.branches.routes import MergeJob
from cruxd.protocol.runs.operations import Ps
from cruxd.protocol.threads.routes import ThreadPage
from cruxd.protocol.web.operations import Inbox
from cruxd.protocol.web.routes import InboxRow
from cruxd.server.threads.states import CLOSED
from cruxd.server.web.pages import trays
from cruxd.server.web.pages.visit import Visit


class MarkedRow(InboxRow):
    mark: str  # the one word that says how the thread stands


@dataclass(frozen=True)
class Work:
    row: InboxRow
    merge: MergeJob | None  # the latest, unless the thread has moved on since
    attempts: list[MarkedRow]  # the thread and its siblings, if it has any
    markdown: list[str]

    @property
    def is_open(self) -> bool:
        """Whether there is still something to decide."""
        return self.row["state"] not in CLOSED and trays.standing_of(self.row) != "merged"

    @property
    def is_merging(self) -> bool:
        return bool(self.merge and not self.merge["done"])

    @property
    def is_unmerged(self) -> bool:
        return is_unmerged(self.row)


def is_unmerged(row: InboxRow) -> bool:
    if row["checks"] and row["checks"]["head"]:
        return row["checks"]["standing"] not in (None, "merged")
    return bool(row["diffstat"] or row["dirty"])


def version_of(row: InboxRow) -> str:
    """Changes when the thread gains a run or a commit. A form sends back the one that it showed."""
    head = row["checks"]["head"] if row["checks"] and trays.standing_of(row) else None
    return f"{row['open_run'] or row['run']} {head}"


async def rows_of(visit: Visit, items: Iterable[int | str]) -> dict[int, MarkedRow]:
    if not (wanted := list(items)):
        return {}
    rows = (await visit.ask(Inbox, items=wanted))["threads"]
    runs = await visit.ask(Ps) if any(row["open_run"] for row in rows) else []
    open_runs = {run["item"]: run for run in runs}
    marked: dict[int, MarkedRow] = {}
    for row in rows:
        if run := open_runs.get(row["item"]):
            row["cli"], row["model"] = run["cli"] or row["cli"], run["model"] or row["model"]
        marked[row["item"]] = {**row, "mark": trays.mark_of(row, run["state"] if run else None)}
    return marked


async def of(visit: Visit, thread: ThreadPage) -> Work:
    item = thread["id"]
    [row] = (await visit.ask(Inbox, items=[item]))["threads"]
    attempts = await rows_of(visit, [item, *row["siblings"]] if row["siblings"] else [])
    merges = await visit.ask(Merges, item=item) if thread["branch"] else []
    merge = next((job for job in merges[:1] if not job["done"] or job["at"] >= row["at"]), None)
    findings = [thread["checks"]["findings"]] if thread["checks"] else []
    return Work(row, merge, [attempts[item] for item in sorted(attempts)], findings)
