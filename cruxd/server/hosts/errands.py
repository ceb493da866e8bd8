"""Puts questions to hosts, and takes their answers.

An errand is a row, so it outlasts a restart of either side. Its host receives it with its next
poll, and again with every poll until it has replied. The asker chooses the errand's id, so a
repeated request waits for the same answer and does not start the work twice.
"""

import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Never, get_type_hints

from cruxd.protocol.hosts.errands import A, Details
from cruxd.protocol.hosts.polling import Errand, Reply
from cruxd.protocol.hosts.routes import Received
from cruxd.server.hosts import hosts
from cruxd.server.hosts.hosts import UNREACHABLE_AFTER
from cruxd.server.hosts.queries import (
    ADD_ERRAND,
    ANSWER_ERRAND,
    ERRANDS_OF_HOST,
    FORGET_ERRAND,
    GET_ERRAND,
    RENEW_ERRAND,
    SentErrand,
)
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal

# What follows from an answer, whether or not its asker is still there to hear it. A follow-up
# takes `(tx, errand, asked, answer)`. The annotation of `asked` says which errands it is for, and
# `answer` is the host's answer or its Refusal.
FollowUp = Callable[[Tx, SentErrand, Any, Any], Awaitable[None]]


async def send(tx: Tx, errand: str, host: str, details: Details[A], life: float) -> None:
    """Asks without waiting. A host that has not picked it up within `life` seconds never will."""
    await tx.run(
        ADD_ERRAND,
        id=errand,
        host=host,
        task=details.task,
        details=details.model_dump_json(),
        expires_at=tx.now + life,
    )
    tx.ring(f"host:{host}")


async def exists(tx: Tx, errand: str) -> bool:
    return await tx.first(GET_ERRAND, id=errand) is not None


async def forget(tx: Tx, errand: str) -> None:
    await tx.run(FORGET_ERRAND, id=errand)


async def ask(tx: Tx, errand: str, host: str, details: Details[A]) -> A | Pending[Never]:
    """Sends the errand unless it has been sent, and then does as `collect` does."""
    if not await exists(tx, errand):
        await send(tx, errand, host, details, UNREACHABLE_AFTER)
    return await collect(tx, errand, type(details))


async def collect(tx: Tx, errand: str, kind: type[Details[A]]) -> A | Pending[Never]:
    """The answer to an errand that was sent, or Pending. The host's refusal is raised.

    Raising rolls the transaction back, so a refused errand stays until it expires, and a repeat of
    the request gets the same refusal.
    """
    tx.watch(f"errand:{errand}")
    sent = await tx.one(GET_ERRAND, id=errand)
    if sent.task != kind.task:
        raise Refusal(f"The errand {errand} belongs to another request. Leave it out.", "invalid")
    if sent.reply:
        reply = Reply(errand=errand, **json.loads(sent.reply))
        if reply.refusal:
            raise Refusal(reply.refusal)
        await forget(tx, errand)
        return kind.read_answer(reply.answer)
    host = await hosts.require_reachable(tx, sent.host)
    # While someone waits for the answer, the errand must still reach a host that has restarted.
    await tx.run(RENEW_ERRAND, id=errand, expires_at=tx.now + UNREACHABLE_AFTER)
    silent = Refusal(f"The host {host.name} has not answered yet. Try again.", "host_silent")
    return Pending(silent, UNREACHABLE_AFTER)


async def waiting_for(tx: Tx, host: str) -> list[Errand]:
    return [
        Errand(id=sent.id, task=sent.task, details=json.loads(sent.details))
        for sent in await tx.all(ERRANDS_OF_HOST, host=host)
    ]


def _read(kind: type[Details[A]], answer: object) -> A:
    """A host of another version may give an answer of another shape, and must be told so."""
    try:
        return kind.read_answer(answer)
    except ValueError:
        raise Refusal(
            f"It is no answer to {kind.task} that this version knows.", "invalid"
        ) from None


def reply_handler(follow_ups: Iterable[FollowUp]) -> Handler:
    """The handler that takes a host's reply, and runs its follow-up in the same transaction."""
    kinds = {get_type_hints(follow_up)["asked"]: follow_up for follow_up in follow_ups}
    by_task = {kind.task: kind for kind in kinds}

    async def reply(tx: Tx, caller: Caller, op: Reply) -> Received:
        text = op.model_dump_json(include={"answer", "refusal"})
        # The update finds no row for a second reply, so only the first one counts.
        if sent := await tx.first(ANSWER_ERRAND, id=op.errand, reply=text):
            tx.ring(f"errand:{sent.id}")
            if kind := by_task.get(sent.task):
                answer = Refusal(op.refusal) if op.refusal else _read(kind, op.answer)
                await kinds[kind](tx, sent, kind.model_validate_json(sent.details), answer)
        return {}

    return reply
