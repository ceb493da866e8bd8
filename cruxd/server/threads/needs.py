"""Needs: questions that alert the owner, and the answers that set work going again."""

from collections.abc import Sequence

from cruxd.contract.outcome import INTERRUPTED
from cruxd.protocol.base import LEADS
from cruxd.protocol.changes.facts import COORDINATOR
from cruxd.protocol.threads.needs import choose_need
from cruxd.protocol.threads.operations import Answer, Need, Needs
from cruxd.protocol.threads.routes import NeedAnswered, NeedRaised, OpenNeed
from cruxd.server.checks import records
from cruxd.server.hub import Caller, Handler
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.messages.queries import CREW_MEMBER_ON
from cruxd.server.runs import dependants, unasked
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.hearing import hear
from cruxd.server.threads.queries import ANSWER_NEED, NEEDS_OF, OPEN_NEEDS, NeedRow
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

_ACKNOWLEDGED = (
    "The secret has been dealt with. It is not stored here: look where you asked for it."
)


async def need(tx: Tx, caller: Caller, op: Need) -> NeedRaised:
    thread = await threads.load(tx, op.item, caller)
    if op.reopen and caller.role in LEADS:
        await threads.reopen(tx, thread, caller.name)
    raised = await threads.raise_need(tx, thread, op.kind, op.question, caller.name, caller.run)
    thread.status = op.status or one_line(f"needs you: {op.question}")
    await hear(tx, thread, caller)
    await threads.save(tx, thread)
    return {**thread.summary(), "item": thread.id, "need": raised}


async def needs(tx: Tx, caller: Caller, op: Needs) -> list[OpenNeed]:
    return await tx.all(OPEN_NEEDS, project=caller.project or op.project)


async def answer(tx: Tx, caller: Caller, op: Answer) -> NeedAnswered:
    thread = await threads.load(tx, op.item, caller)
    open_needs = {need.id: need for need in await tx.all(NEEDS_OF, item=op.item)}
    questions = [need.as_question() for need in open_needs.values()]
    asked = open_needs[choose_need(op.item, questions, op.need)["need"]]
    if not may_answer(caller, asked):
        raise Refusal(
            f"You raised this need on #{op.item}, so it is the owner's to answer.", "forbidden"
        )
    _, resuming = await settle(tx, thread, caller, asked, op.text, resume=op.resume)
    await threads.save(tx, thread)
    return {**thread.summary(), "need": asked.id, "kind": asked.kind, "resuming": resuming}


def may_answer(caller: Caller, asked: NeedRow) -> bool:
    return caller.kind == "human" or asked.actor != caller.name


async def settle(
    tx: Tx,
    thread: Thread,
    caller: Caller,
    asked: NeedRow,
    text: str,
    *,
    resume: bool = True,
    files: Sequence[str] = (),
) -> tuple[int, bool]:
    """Closes a need with its answer. Returns the message, and whether a worker goes on with it."""
    if asked.kind == "secret":
        text, files = _ACKNOWLEDGED, ()
    # A stored answer to the checks' question is leave to build on work that has failed.
    declined = asked.actor == records.ACTOR and not resume
    await tx.run(ANSWER_NEED, id=asked.id, answer=None if declined else text, actor=caller.name)
    thread.open_needs -= 1
    thread.move("answer")
    if not thread.open_needs:
        thread.status = "answered"
    await hear(tx, thread, caller)
    resuming = resume and asked.run_kind == "worker"
    if resuming and not thread.run:
        unasked.count_request(thread, caller)
    # A turn that is being interrupted would otherwise stay stopped, whoever it was that asked.
    run = await threads.open_run(tx, thread)
    interrupted = bool(run and run.cancel and run.cancel.note == INTERRUPTED)
    member = asked.actor if asked.run_kind == "crew" else None
    if asked.actor == COORDINATOR and thread.change:  # The answer is for whoever has stalled.
        member = await tx.first(CREW_MEMBER_ON, item=thread.id)
    sent = await sending.send(
        tx,
        thread,
        Sender.of(caller),
        text,
        type="answer",
        topic="decisions",
        wake=resuming or interrupted,
        member=member if resume else None,
        question=asked.question,
        files=files,
    )
    await dependants.release(tx, thread)
    if resuming and run and run.after_item:
        await _try_to_start(tx, thread, run.after_item)
    return sent.message, resuming


async def _try_to_start(tx: Tx, thread: Thread, after: int) -> None:
    """Starts the thread's waiting run, unless another of the threads before it is in the way."""
    await threads.save(tx, thread)
    await dependants.release(tx, await threads.load(tx, after))
    now = await threads.load(tx, thread.id)  # It may have raised a need about that other thread.
    thread.state, thread.status, thread.open_needs = now.state, now.status, now.open_needs


HANDLERS: list[Handler] = [need, needs, answer]
