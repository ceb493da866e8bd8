"""Builds the digest, in which each thread with news is in exactly one list."""

import re
from collections import Counter, defaultdict

from cruxd.contract.outcome import Outcome
from cruxd.protocol.changes.facts import COORDINATOR
from cruxd.protocol.checks.routes import STANDING_WORDS, Checks
from cruxd.protocol.runs import notes
from cruxd.protocol.runs.digest import Digest, PushDigest
from cruxd.protocol.runs.operations import Ps
from cruxd.protocol.runs.routes import DigestList, DigestPage, DigestRow, ListedRun, Spend
from cruxd.protocol.threads.routes import OpenNeed
from cruxd.server.checks import records
from cruxd.server.forges import pulls
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.listing import ps
from cruxd.server.runs.queries import SPEND_BY_PROJECT, THREADS_WITH_NEWS
from cruxd.server.runs.rows import ProjectSpend, ThreadNews
from cruxd.server.siblings import records as siblings
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import OPEN_NEEDS
from cruxd.server.threads.states import CLOSED
from cruxd.system.text import one_line, plain

# Each list, and how the summary counts it.
_LISTS: dict[DigestList, str] = {
    "needs": "waiting on you",
    "died": "died",
    "reported": "reported",
    "unmerged": "closed or cancelled but unmerged",
    "open": "still queued or running",
}
_MOVE = re.compile(r"(?:with|run|Use) `(cruxd [\w ,.-]+)`")


async def digest(tx: Tx, caller: Caller, op: Digest) -> DigestPage:
    since = tx.now - op.since
    runs = {run["item"]: run for run in await ps(tx, caller, Ps())}
    needs = defaultdict(list)
    for need in await tx.all(OPEN_NEEDS, project=None):
        needs[need["item"]].append(need)

    lists: dict[DigestList, list[DigestRow]] = {name: [] for name in _LISTS}
    news = await tx.all(THREADS_WITH_NEWS, since=since)
    checked = await records.of_many(tx, (thread.item for thread in news if thread.branch))
    attempts = await siblings.of_many(tx, (thread.item for thread in news))
    in_review = await pulls.open_urls(tx)
    for thread in news:
        if caller.project not in (None, thread.project):
            continue
        last = thread.outcome
        item, others = thread.item, attempts.get(thread.item, [])
        if others and thread.state == "dropped":  # The owner has chosen another.
            continue
        if placed := _place(thread, last, checked.get(item), needs[item], runs.get(item), since):
            name, line, command = placed
            if name == "reported" and item in in_review:  # It is merged on the forge, not here.
                line, command = f"In review at {in_review[item]}. {line}", f"cruxd show {item}"
            if caller.kind == "lead":  # Its permissions name only `crux`.
                command = command.replace("cruxd ", "crux ", 1)
            lists[name].append(_row(thread, checked.get(item), others, line, command))

    projects = await tx.all(SPEND_BY_PROJECT, since=since)
    spend = _spend([row for row in projects if caller.project in (None, row.project)])
    counts = [
        f"{len(lists[name])} {label}{_tally(lists[name]) * (name == 'reported')}"
        for name, label in _LISTS.items()
        if lists[name]
    ]
    return {
        "since": since,
        "summary": f"{', '.join(counts) or 'Nothing happened'}; {_spent(spend)}.",
        "needs": lists["needs"][-op.limit :],
        "died": lists["died"][-op.limit :],
        "reported": lists["reported"][-op.limit :],
        "unmerged": lists["unmerged"][-op.limit :],
        "open": lists["open"][-op.limit :],
        "more": {name: max(0, len(rows) - op.limit) for name, rows in lists.items()},
        "spend": spend,
        "windows": [w for host in (await hosts.everyone(tx)).values() for w in host.windows],
    }


def _tally(rows: list[DigestRow]) -> str:
    """Reported is only the worker's word, so the summary also says what the checks found."""
    found = Counter(row["checks"]["standing"] for row in rows if row["checks"])
    counts = [f"{found[name]} {word}" for name, word in STANDING_WORDS.items() if found[name]]
    return f" ({', '.join(counts)})" if counts else ""


def _place(
    thread: ThreadNews,
    last: Outcome | None,
    checks: Checks | None,
    needs: list[OpenNeed],
    run: ListedRun | None,
    since: float,
) -> tuple[DigestList, str, str] | None:
    """The thread's list, the line that says why it is there, and the command that comes next."""
    item, closed = thread.item, thread.state in CLOSED
    if needs:
        which = f" --need {needs[0]['need']}" * (len(needs) > 1)
        asked = "; ".join(f"({need['kind']}) {need['question'][:2000]}" for need in needs)
        text = ' "…"' * (needs[0]["kind"] != "secret")
        # The coordinator's question names the command that moves its change on.
        move = needs[0]["actor"] == COORDINATOR and _MOVE.search(needs[0]["question"])
        command = move[1] if move else f"cruxd answer {item}{which}{text}"
        return "needs", one_line(plain(asked), 400), command
    if run:
        line = f"waiting: {run['why']}" if run["why"] else run["state"]
        return "open", line, f"cruxd wait {item}"
    if not last:
        return None
    has_work = last.diffstat or last.dirty or (checks and checks["head"] and checks["standing"])
    unmerged = bool(checks and has_work and not _is_merged(thread, last, checks))
    review = _next_command(item, checks, last) if checks else f"cruxd show {item}"
    if closed and unmerged:
        return "unmerged", thread.status or thread.state, review
    if (thread.ended_at or 0) < since:
        return None
    if last.ending == "cancelled":
        why = f"Cancelled: {last.cancel.note}" if last.cancel else "Cancelled."
        return ("unmerged", one_line(why, 200), review) if unmerged else None
    if last.ending == "died":
        said = last.error or (last.stderr or "")[-200:]
        again = f"cruxd spawn {item}{' --resume' * notes.is_resumable(last)}{' --reopen' * closed}"
        # With no open run, any resume that was promised has been cancelled.
        headline = notes.headline(last.model_copy(update={"resumes_in": None}))
        return "died", one_line(f"{headline}. {said.strip()}", 300), again
    partial = "(partial) " * (last.ending == "unreadable")
    command = review if unmerged else f"cruxd show {item}"
    return "reported", one_line(partial + plain(thread.report or ""), 200), command


def _next_command(item: int, checks: Checks, last: Outcome) -> str:
    """It is `merge` only for work that is ready."""
    standing = checks["standing"]
    if standing == "ready":
        return f"cruxd merge {item}"
    if standing == "dropped" or (standing == "failing" and checks["tests"] != "base-failing"):
        return f"cruxd show {item}"
    if checks["unsaved"] or (last.dirty and not checks["head"]):
        return f"cruxd diff {item}"
    return f"cruxd wait {item} --checked" if standing == "checking" else f"cruxd check {item}"


def _is_merged(thread: ThreadNews, last: Outcome, checks: Checks | None) -> bool:
    if checks and checks["head"] and checks["settled"]:
        return checks["standing"] == "merged"
    # No host has looked since its last run. The user may have added commits before merging.
    if not thread.merged:
        return False
    later = (thread.merged_at or 0) > (thread.ended_at or 0)
    return bool(later or (thread.merged == last.head and not last.dirty))


def _row(
    thread: ThreadNews, checks: Checks | None, others: list[int], line: str, command: str
) -> DigestRow:
    last = thread.outcome
    return {
        "item": thread.item,
        "project": thread.project,
        "title": thread.title,
        "state": thread.state,
        "branch": thread.branch or (last.branch if last else None),
        "workdir": thread.workdir or (last.workdir if last else None),
        "cost_usd": thread.cost_usd and round(thread.cost_usd, 6),
        "estimated": thread.estimated,
        "unpriced": thread.unpriced,
        "cli": last.cli if last else None,
        "model": last.model if last else None,
        "siblings": others,
        "run": last.run if last else None,
        "ending": last.ending if last else None,
        "cause": last.cause if last else None,
        "host": last.host if last else None,
        "diffstat": last.diffstat if last else None,
        "dirty": last.dirty if last else None,
        "snapshot": last.snapshot if last else None,
        "denied": list(last.denied) if last else [],
        "resume": notes.resume_command(last) if last else None,
        "merged": _is_merged(thread, last, checks) if last else False,
        "checks": checks,
        "line": line,
        "command": command,
    }


def _spent(spend: Spend) -> str:
    if spend["unpriced"] and not spend["usd"]:
        return "cost unknown"
    how = "at least " if spend["unpriced"] or spend["estimated_usd"] else ""
    return f"{how}${spend['usd']:.2f} spent"


def _spend(projects: list[ProjectSpend]) -> Spend:
    return {
        "usd": round(sum(row.usd for row in projects), 6),
        "unattended_usd": round(sum(row.unattended_usd for row in projects), 6),
        "estimated_usd": round(sum(row.estimated_usd for row in projects), 6),
        "runs": sum(row.runs for row in projects),
        "unpriced": sum(row.unpriced for row in projects),
        "projects": {row.project: round(row.usd, 6) for row in projects},
    }


async def push_digest(tx: Tx, caller: Caller, op: PushDigest) -> DigestPage:
    page = await digest(tx, caller, Digest(since=op.since, limit=op.limit))
    await threads.alert(tx, "cruxd digest", page["summary"])
    return page


HANDLERS: list[Handler] = [digest, push_digest]
