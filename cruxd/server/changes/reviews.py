"""Starts a change's reviewer, and turns that run's outcome into evidence."""

from cruxd.contract.outcome import Outcome
from cruxd.protocol.changes.facts import Change, Evidence
from cruxd.protocol.changes.names import Verdict
from cruxd.protocol.runs.operations import Options
from cruxd.server.changes import changes, evidence
from cruxd.server.changes.changes import Stored
from cruxd.server.changes.policy import gates, reviews
from cruxd.server.changes.queries import SET_REVIEWING
from cruxd.server.runs import queue
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads

_FINDINGS_LIMIT = 6000  # the thread has the whole review


async def start(tx: Tx, change: Change, *, unattended: bool) -> str:
    thread, gate = await threads.load(tx, change.item), gates.setting(change, "review")
    brief, options = reviews.brief(change, thread.text), Options(model=gate.model if gate else None)
    run = await queue.enqueue(tx, thread, brief, options, kind="review", unattended=unattended)
    await threads.save(tx, thread)
    await tx.run(SET_REVIEWING, item=change.item, head=change.head)
    tx.ring("events")
    return str(run.id)


async def ended(tx: Tx, change: Stored, run: Run, outcome: Outcome) -> None:
    assert change.reviewing
    if outcome.cause in ("quota", "auth"):  # not a round; the start gate delays the next try
        await changes.advance(tx, change.item)
        return
    verdict: Verdict = "cancelled" if outcome.ending == "cancelled" else "none"
    findings, detail = "", ""
    if outcome.ending == "reported":
        verdict, findings = reviews.read(outcome.report or "")
        if outcome.head != change.reviewing or outcome.dirty:
            verdict, detail = "none", "The worktree changed while it was being reviewed."
    model = run.options.model
    record = Evidence(
        gate="review",
        head=change.reviewing,
        passed=verdict == "approve",
        at=tx.now,
        detail=detail,
        base=change.base,
        reviewer=f"run {run.id}" + (f" on {model}" if model else ""),
        verdict=verdict,
        findings=findings[:_FINDINGS_LIMIT],
        round=1 + sum(earlier.gate == "review" for earlier in change.evidence),
    )
    await evidence.record(tx, change.item, record)
