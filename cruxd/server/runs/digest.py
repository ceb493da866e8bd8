"""The morning after: the digest, a thread's diff, and which threads `gc` must spare."""

from collections import defaultdict
from typing import Any

from cruxd.contract.outcome import Outcome
from cruxd.protocol.runs import notes
from cruxd.protocol.runs.digest import Diff, DiffBranch, Digest, OpenAmong, PushDigest
from cruxd.protocol.runs.operations import Ps
from cruxd.protocol.threads.routes import OpenNeed
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.handlers import ps
from cruxd.server.runs.queries import OPEN_AMONG, SPEND_BY_PROJECT, THREADS_WITH_NEWS
from cruxd.server.runs.rows import ThreadNews
from cruxd.server.store import Row, Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import OPEN_NEEDS
from cruxd.server.threads.search import as_keys
from cruxd.server.threads.states import CLOSED
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

# Each list, and how the summary counts it.
_LISTS = {
    "needs": "waiting on you",
    "died": "died",
    "reported": "reported",
    "unmerged": "closed but unmerged",
    "open": "still queued or running",
}
_OF_OUTCOME = {"run", "ending", "cause", "host", "diffstat", "dirty", "snapshot", "denied"}


async def digest(tx: Tx, caller: Caller, op: Digest) -> Row:
    since = tx.now - op.since
    runs = {run["item"]: run for run in await ps(tx, caller, Ps())}
    needs = defaultdict(list)
    for need in await tx.all(OPEN_NEEDS, project=None):
        needs[need["item"]].append(need)

    lists: dict[str, list[Row]] = {name: [] for name in _LISTS}
    for thread in await tx.all(THREADS_WITH_NEWS, since=since):
        if caller.project not in (None, thread.project):
            continue
        last = thread.outcome
        item = thread.item
        if placed := _place(thread, last, needs[item], runs.get(item), since):
            name, line, command = placed
            lists[name].append(_row(thread, last) | {"line": line, "command": command})

    projects = await tx.all(SPEND_BY_PROJECT, since=since)
    projects = [row for row in projects if caller.project in (None, row.project)]
    figures = ("usd", "unattended_usd", "runs", "unpriced")
    spend = {key: round(sum(getattr(row, key) for row in projects), 6) for key in figures}
    counts = [f"{len(lists[name])} {label}" for name, label in _LISTS.items() if lists[name]]
    return {
        "since": since,
        "summary": f"{', '.join(counts) or 'Nothing happened'}; ${spend['usd']:.2f} spent.",
        **{name: rows[-op.limit :] for name, rows in lists.items()},
        "more": {name: max(0, len(rows) - op.limit) for name, rows in lists.items()},
        "spend": spend | {"projects": {row.project: round(row.usd, 6) for row in projects}},
    }


def _place(
    thread: ThreadNews, last: Outcome | None, needs: list[OpenNeed], run: Row | None, since: float
) -> tuple[str, str, str] | None:
    """The thread's list, the line that says why it is there, and the command that comes next."""
    item, closed = thread.item, thread.state in CLOSED
    if needs:
        which = f" --need {needs[0]['need']}" * (len(needs) > 1)
        asked = "; ".join(f"({need['kind']}) {need['question'][:2000]}" for need in needs)
        text = ' "…"' * (needs[0]["kind"] != "secret")
        return "needs", one_line(asked, 400), f"crux answer {item}{which}{text}"
    if run:
        line = f"waiting: {run['why']}" if run["why"] else run["state"]
        return "open", line, f"cruxd wait {item}"
    if not last:
        return None
    unmerged = bool(thread.branch and last.diffstat and not _is_merged(thread, last))
    review = f"cruxd {'diff' if last.dirty else 'merge'} {item}"  # a merge refuses dirty work
    if closed and unmerged:
        return "unmerged", thread.status or thread.state, review
    if (thread.ended_at or 0) < since or last.ending == "cancelled":
        return None
    if last.ending == "died":
        said = last.error or (last.stderr or "")[-200:]
        again = f"cruxd spawn {item}{' --resume' * bool(last.session_id)}{' --reopen' * closed}"
        return "died", one_line(f"{notes.headline(last)}. {said}", 300), again
    partial = "(partial) " * (last.ending == "unreadable")
    command = review if unmerged else f"crux show {item}"
    return "reported", one_line(partial + (thread.report or ""), 200), command


def _is_merged(thread: ThreadNews, last: Outcome) -> bool:
    """The user may have added commits before merging, so a later merge counts too."""
    if not thread.merged:
        return False
    later = (thread.merged_at or 0) > (thread.ended_at or 0)
    return bool(later or (thread.merged == last.head and not last.dirty))


def _row(thread: ThreadNews, last: Outcome | None) -> Row:
    row = {
        key: getattr(thread, key)
        for key in ("item", "project", "title", "state", "branch", "workdir")
    }
    row["cost_usd"] = thread.cost_usd and round(thread.cost_usd, 6)
    if not last:
        return row | dict.fromkeys([*_OF_OUTCOME, "resume"]) | {"denied": [], "merged": False}
    return row | {
        **last.model_dump(mode="json", include=_OF_OUTCOME),
        "branch": thread.branch or last.branch,
        "workdir": thread.workdir or last.workdir,
        "resume": notes.resume_command(last),
        "merged": _is_merged(thread, last),
    }


async def push_digest(tx: Tx, caller: Caller, op: PushDigest) -> Row:
    page = await digest(tx, caller, Digest(since=op.since, limit=op.limit))
    await threads.alert(tx, "cruxd digest", page["summary"])
    return page


async def diff(tx: Tx, caller: Caller, op: Diff) -> Any:
    thread = await threads.load(tx, op.item, caller)
    if not (thread.branch and thread.host):
        raise Refusal(
            f"#{op.item} has had no worktree, so it has no branch of its own.\n"
            "For work done in place, run `git diff` in the checkout."
        )
    details = DiffBranch(item=op.item, project=thread.project, base=thread.base, stat=op.stat)
    return await hosts.ask(tx, op.errand, thread.host, "diff_branch", **details.model_dump())


async def open_among(tx: Tx, caller: Caller, op: OpenAmong) -> list[int]:
    return await tx.all(OPEN_AMONG, items=as_keys(op.items))


HANDLERS: list[Handler] = [digest, push_digest, diff, open_among]
