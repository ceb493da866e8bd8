"""Waiting for a thread's checks, and running them again."""

from cruxd.protocol.checks.operations import AwaitChecked, Check
from cruxd.protocol.checks.routes import Checked, ChecksInFull
from cruxd.protocol.runs import notes
from cruxd.server.checks import flow, records
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.runs import queue
from cruxd.server.runs.queries import LATEST_WORK
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal


def _without_branch(thread: Thread) -> ChecksInFull:
    return ChecksInFull(
        head=None,
        into=None,
        standing=None,
        summary="It has no branch of its own, so nothing is checked.",
        settled=not thread.run,
        tests="none",
        review="none",
        conflicts=[],
        clashes=[],
        unsaved=None,
        guarded=[],
        rounds=0,
        output="",
        findings="",
    )


async def wait(tx: Tx, caller: Caller, op: AwaitChecked) -> Checked | Pending[Checked]:
    tx.watch(f"ended:{op.item}")
    tx.watch(f"checks:{op.item}")
    thread = await threads.load(tx, op.item, caller)
    if not (run := await tx.first(LATEST_WORK, item=op.item)):
        raise Refusal(
            f"#{op.item} has had no run. `cruxd spawn {op.item}` starts one.", "not_found"
        )
    checks = await records.of(tx, op.item) or _without_branch(thread)
    reply: Checked = {"item": op.item, "run": run.id, "ending": None, "checks": checks}
    if run.state == "ended":
        reply = {**notes.with_note(queue.outcome_of(run)), "checks": checks}
    return reply if checks["settled"] else Pending(reply)


async def check(tx: Tx, caller: Caller, op: Check) -> ChecksInFull:
    thread = await threads.load(tx, op.item, caller)
    if not thread.branch:
        raise Refusal(f"#{op.item} has no branch to check: no run of it has had a worktree.")
    await flow.REACTOR.catch_up(tx, op.item)
    record = await records.load(tx, op.item)
    if record.running:
        raise Refusal(
            f"#{op.item} has an open run, and will be checked when that reports.\n"
            f"`cruxd wait {op.item} --checked` follows it.",
            "run_open",
        )
    if op.expect and not (record.facts.sight.head or "").startswith(op.expect):
        raise Refusal(f"{thread.branch} is no longer at {op.expect[:12]}. Look at it again.")
    facts = record.facts
    facts.reported = facts.chasing = True
    facts.wants_review |= op.review
    if caller.kind == "human":
        facts.rounds, facts.review_asked_at = 0, tx.now
        thread = await threads.load(tx, op.item)
        thread.human_spoke()
        await threads.save(tx, thread)
    await flow.begin(tx, record)
    return await records.of(tx, op.item) or _without_branch(thread)


HANDLERS: list[Handler] = [wait, check]
