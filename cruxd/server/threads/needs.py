"""Needs: questions that alert the owner, and the answers that set work going again."""

from cruxd.protocol.base import LEADS
from cruxd.protocol.threads.needs import choose_need
from cruxd.protocol.threads.operations import Answer, Need, Needs
from cruxd.protocol.threads.routes import NeedAnswered, NeedRaised, OpenNeed
from cruxd.server.hub import Caller, Handler
from cruxd.server.leads import members
from cruxd.server.runs import queue, unasked
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.handlers import hear
from cruxd.server.threads.queries import ANSWER_NEED, NEEDS_OF, OPEN_NEEDS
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
    actor = caller.name
    open_needs = {need.id: need for need in await tx.all(NEEDS_OF, item=op.item, state="open")}
    questions = [need.as_question() for need in open_needs.values()]
    asked = open_needs[choose_need(op.item, questions, op.need)["need"]]
    if asked.actor == actor and caller.kind != "human":
        raise Refusal(
            f"You raised this need on #{op.item}, so it is the owner's to answer.", "forbidden"
        )
    text = _ACKNOWLEDGED if asked.kind == "secret" else op.text
    resuming = op.resume and asked.run_kind == "worker"
    await tx.run(
        ANSWER_NEED,
        id=asked.id,
        state="resuming" if resuming else "closed",
        answer=text,
        actor=actor,
    )
    await threads.post(tx, thread, "answer", actor, text, topic="decisions")
    if op.resume and asked.run_kind == "crew" and (to := await members.find(tx, asked.actor)):
        await members.message(tx, to, actor, f"You asked: {asked.question}\n\nAnswer: {text}")

    thread.open_needs -= 1
    thread.answers_due += resuming
    thread.move("answer")
    if not thread.open_needs:
        thread.status = "answered"
    await hear(tx, thread, caller)
    if resuming:
        unasked.count_request(thread, caller)
    await queue.carry_on(tx, thread)
    await threads.save(tx, thread)
    return {**thread.summary(), "need": asked.id, "kind": asked.kind, "resuming": resuming}


HANDLERS: list[Handler] = [need, needs, answer]
