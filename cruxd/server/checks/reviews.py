"""Starts the reviewer of a thread or a change, and turns that run's outcome into evidence."""

from cruxd.contract.outcome import Outcome
from cruxd.protocol.changes.names import Verdict
from cruxd.protocol.checks.evidence import Evidence
from cruxd.protocol.runs.operations import Options
from cruxd.server.changes import changes
from cruxd.server.changes.policy import gates
from cruxd.server.changes.policy import wording as change_wording
from cruxd.server.checks import evidence, records, wording
from cruxd.server.checks.queries import OWNERS_WORDS
from cruxd.server.checks.standing import Record
from cruxd.server.runs import queue, unasked
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread

_FINDINGS_LIMIT = 6000  # the thread has the whole review


async def start(tx: Tx, item: int, *, unattended: bool = True) -> Run | None:
    """Queues the reviewer. None if the thread may have no more runs that nobody asked for."""
    thread, record = await threads.load(tx, item), await records.load(tx, item)
    name, head, options = f"#{item}", record.facts.sight.head, Options()
    asked = await _task(tx, thread)
    if thread.change:
        change = await changes.load(tx, item)
        name, head = change_wording.name(change), change.head
        asked = f"{asked}\n\n{change_wording.task_list(change)}".strip()
        if gate := gates.setting(change, "review"):
            options = Options(cli=gate.cli, model=gate.model)
    assert head
    earlier = await records.evidence_of(tx, item)
    brief = wording.review_brief(name, item, head, asked, record.facts.sight, earlier)
    if unattended:
        run = await unasked.queue_run(
            tx, thread, brief, why="starting a reviewer", kind="review", options=options
        )
    else:
        run = await queue.enqueue(tx, thread, brief, options, kind="review")
    await threads.save(tx, thread)
    if run:
        record.stage, record.reviewing = "reviewing", head
        await records.save(tx, record)
    return run


async def _task(tx: Tx, thread: Thread) -> str:
    """The task, with what the owner has added to it. Nothing that the author said is here."""
    later = await tx.all(OWNERS_WORDS, item=thread.id)
    return "\n\n".join([thread.text, *(f"The owner then said: {text}" for text in later[::-1])])


async def ended(tx: Tx, record: Record, run: Run, outcome: Outcome) -> None:
    if not record.reviewing:  # the thread has moved to another project and back
        return
    if outcome.cause in ("quota", "auth"):  # not a round; the start gate delays the next try
        if (await threads.load(tx, record.item)).change:
            await changes.advance(tx, record.item)
        return
    verdict: Verdict = "cancelled" if outcome.ending == "cancelled" else "none"
    findings, detail = "", ""
    if outcome.ending == "reported":
        verdict, findings = wording.read_review(outcome.report or "")
        if outcome.head != record.reviewing:
            verdict, detail = "none", "The worktree changed while it was being reviewed."
    model, earlier = run.options.model, await records.evidence_of(tx, record.item)
    found = Evidence(
        gate="review",
        head=record.reviewing,
        passed=verdict == "approve",
        at=tx.now,
        detail=detail,
        base=record.base,
        reviewer=f"run {run.id}" + (f" on {model}" if model else ""),
        verdict=verdict,
        findings=findings[:_FINDINGS_LIMIT],
        round=1 + sum(each.gate == "review" for each in earlier),
    )
    await evidence.record(tx, record.item, found)
