"""Holds a thread while a person has its conversation open.

The person's command never has to give the thread back. Its host is sent an errand that it answers
when that process has gone, so the hold ends after an exit, a kill and a reboot alike.
"""

from cruxd.contract.outcome import Cancel
from cruxd.protocol.takeovers.operations import AwaitReturn, Returned, TakeOver
from cruxd.protocol.takeovers.routes import Conversation, TakenOver
from cruxd.server.hosts import errands
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.runs import endings, queue
from cruxd.server.runs.queries import GET_RUN, LAST_CONVERSATION
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.takeovers.queries import (
    ADD_TAKEOVER,
    END_TAKEOVER,
    SET_TOTAL_COST,
    TAKEOVER_ERRAND,
)
from cruxd.server.threads import threads
from cruxd.server.threads.hearing import hear
from cruxd.server.threads.threads import Thread
from cruxd.server.threads.topics import QUIET
from cruxd.system.errors import Refusal

_FOR_EVER = 100 * 365 * 24 * 3600


async def take_over(tx: Tx, caller: Caller, op: TakeOver) -> TakenOver | Pending[TakenOver]:
    tx.watch(f"ended:{op.item}")
    thread = await threads.load(tx, op.item, caller)
    run = await threads.open_run(tx, thread)
    started = run if run and run.state != "queued" else None
    last = await tx.first(LAST_CONVERSATION, item=thread.id, project=thread.project)
    if not (there := last or (started if started and started.kind == "worker" else None)):
        raise Refusal(f"#{op.item} has no conversation yet. `cruxd spawn {op.item}` starts one.")
    if there.host != op.host:
        raise Refusal(f"The conversation of #{op.item} is on another host. Take it over there.")
    holder = await tx.first(TAKEOVER_ERRAND, item=op.item)
    if not holder:
        await _hold(tx, thread, caller, op, started)
    elif holder != op.errand:
        raise Refusal(f"#{op.item} has been taken over already. Leave that session first.")
    if started or not last:
        return Pending({"item": op.item, "conversation": None})
    await _show_held(tx, thread, caller.name)
    return {"item": op.item, "conversation": _conversation(last)}


async def _hold(tx: Tx, thread: Thread, caller: Caller, op: TakeOver, started: Run | None) -> None:
    thread.refuse_if_closed()
    await tx.run(ADD_TAKEOVER, item=op.item, errand=op.errand, actor=caller.name)
    details = AwaitReturn(item=op.item, id=op.errand, process=op.process)
    await errands.send(tx, op.errand, op.host, details, _FOR_EVER)
    await hear(tx, thread, caller)
    await threads.save(tx, thread)
    text = "took over the conversation. No run starts on this thread until they leave it."
    await threads.post(tx, thread, "takeover", caller.name, text, topic=QUIET)
    if started:
        await endings.stop(tx, started, Cancel(actor=caller.name, note="taken over"))


async def _show_held(tx: Tx, thread: Thread, actor: str) -> None:
    thread.move("accept")
    thread.status = f"taken over by {actor}"
    await threads.save(tx, thread)


def _conversation(run: Run) -> Conversation:
    left = run.outcome
    if not (left and left.workdir and run.session_id):
        raise Refusal(f"The last run of #{run.item} was abandoned, so its folder is not known.")
    return {
        "run": run.id,
        "project": run.project,
        "cli": left.cli,
        "session_id": run.session_id,
        "workdir": left.workdir,
        "worktree": left.worktree,
        "base": left.base,
    }


async def returned(
    tx: Tx, errand: SentErrand, asked: AwaitReturn, answer: Returned | Refusal
) -> None:
    await errands.forget(tx, errand.id)
    if not (actor := await tx.first(END_TAKEOVER, item=asked.item, errand=errand.id)):
        return
    thread = await threads.load(tx, asked.item)
    facts = str(answer) if isinstance(answer, Refusal) else await _settle(tx, answer)
    text = f"left the conversation, so runs may start again. {facts}".strip()
    await threads.post(tx, thread, "takeover", actor, text, topic=QUIET)
    run = await threads.open_run(tx, thread)
    if run and run.state == "queued":
        thread.status = queue.QUEUED
        queue.announce(tx, run)
    elif not (run or thread.closed):
        thread.move("rest")
        thread.status = f"handed back by {actor}"
    await threads.save(tx, thread)


async def _settle(tx: Tx, left: Returned) -> str:
    """A run is charged what the conversation's total has grown by, so that total moves on here."""
    facts = [f"The work stands at {left.diffstat}."] if left.diffstat else []
    if left.run and left.total_cost_usd is not None:
        before = (await tx.one(GET_RUN, id=left.run)).total_cost_usd or 0
        await tx.run(SET_TOTAL_COST, id=left.run, total=left.total_cost_usd)
        if (more := left.total_cost_usd - before) > 0:
            facts.append(f"The conversation's cost rose by ${more:.2f}, which no run is charged.")
    return " ".join(facts)


HANDLERS: list[Handler] = [take_over]
FOLLOW_UPS = [returned]
