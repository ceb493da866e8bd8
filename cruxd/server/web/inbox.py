"""Sums up threads for the page: how each one's last run ended, and where its work stands."""

from itertools import chain

from cruxd.contract import allowances
from cruxd.contract.outcome import Outcome
from cruxd.protocol.checks.routes import Checks
from cruxd.protocol.runs import notes
from cruxd.protocol.web.operations import Inbox
from cruxd.protocol.web.routes import InboxPage, InboxRow
from cruxd.server.checks import records
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.queries import OPEN_AMONG
from cruxd.server.siblings import records as siblings
from cruxd.server.store import Tx
from cruxd.server.store.sql import as_keys
from cruxd.server.web.queries import LATELY_UPDATED, SUM_UP_THREADS, ThreadSum
from cruxd.system.text import one_line, plain

_MOST = 200


async def inbox(tx: Tx, caller: Caller, op: Inbox) -> InboxPage:
    items = op.items or await tx.all(LATELY_UPDATED, limit=_MOST + 1)
    threads = await tx.all(SUM_UP_THREADS, items=as_keys(items[:_MOST]))
    found = [thread.item for thread in threads]
    checks, attempts = await records.of_many(tx, found), await siblings.of_many(tx, found)
    rivals = set(await tx.all(OPEN_AMONG, items=as_keys(chain(*attempts.values()))))
    rows = [
        _row(thread, checks.get(item), [each for each in attempts.get(item, ()) if each in rivals])
        for item, thread in zip(found, threads, strict=True)
    ]
    return {"threads": rows, "older": len(items) > _MOST}


def cause_of(death: Outcome) -> str:
    """The agent's own words for a death, which say more than the kind of death does."""
    last_words = (death.stderr or "").strip().rpartition("\n")[2]
    if death.cause in ("error", "launch", "auth", "quota") and (said := death.error or last_words):
        return one_line(said, 200)
    happened = notes.what_happened(death)
    return one_line(f"{happened[0].upper()}{happened[1:]}. {death.error or last_words}", 200)


def _line(thread: ThreadSum) -> str:
    if not (last := thread.outcome):
        return ""
    if last.ending == "died":
        return cause_of(last)
    if last.ending == "cancelled":
        return notes.headline(last)
    return one_line(plain(thread.report or ""), 200)


def _row(thread: ThreadSum, checks: Checks | None, rivals: list[int]) -> InboxRow:
    last = thread.outcome
    denied, blocked = (last.denied, last.blocked_hosts) if last else ((), ())
    return {
        "item": thread.item,
        "project": thread.project,
        "title": thread.title,
        "state": thread.state,
        "at": thread.ended_at or thread.updated_at,
        "open_run": thread.open_run,
        "run": last.run if last else None,
        "ending": last.ending if last else None,
        "line": _line(thread),
        "cli": last.cli if last else None,
        "model": last.model if last else None,
        "diffstat": last.diffstat if last else None,
        "dirty": bool(last and last.dirty),
        "cost_usd": thread.cost_usd,
        "estimated": thread.estimated > 0,
        "unpriced": thread.unpriced,
        "denied": list(allowances.tools_for(denied[: notes.LISTED])),
        "blocked_hosts": list(allowances.hosts_for(blocked[: notes.LISTED])),
        "checks": checks,
        "siblings": rivals,
    }


HANDLERS: list[Handler] = [inbox]
