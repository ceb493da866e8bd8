"""The server's picture of a host, and errands: the questions that it puts to one."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cruxd.protocol.hosts.polling import Offer, Reply
from cruxd.server.hosts import start_gate
from cruxd.server.hosts.queries import (
    ADD_ERRAND,
    ALL_HOSTS,
    ANSWER_ERRAND,
    FORGET_ERRAND,
    GET_ERRAND,
    GET_HOST,
    RENEW_ERRAND,
    SAVE_HOST,
    UNANSWERED_ERRAND,
)
from cruxd.server.hub import Pending
from cruxd.server.runs.queries import UNATTENDED_SPEND
from cruxd.server.store import Row, Tx
from cruxd.system.errors import Refusal

UNREACHABLE_AFTER = 90

# By task: what follows from an answer, whether or not its asker is still there to hear it.
# It is given the errand's row and the reply.
FOLLOW_UPS: dict[str, Callable[[Tx, Row, Reply], Awaitable[None]]] = {}


@dataclass
class Host:
    id: str
    name: str
    turn: int
    silent_for: float
    gate: start_gate.Gate
    offer: Offer | None  # None until its daemon has asked for work

    @classmethod
    def of(cls, row: Row, now: float) -> "Host":
        offer = Offer.model_validate_json(row["offer"]) if row["offer"] else None
        state = start_gate.at(start_gate.Gate.model_validate_json(row["gate"]), now)
        return cls(row["id"], row["name"], row["turn"], now - row["seen_at"], state, offer)

    @property
    def unreachable(self) -> bool:
        return self.silent_for > UNREACHABLE_AFTER


async def load(tx: Tx, host: str) -> Host | None:
    row = await tx.first(GET_HOST, id=host)
    return Host.of(row, tx.now) if row else None


async def everyone(tx: Tx) -> dict[str, Host]:
    return {row["id"]: Host.of(row, tx.now) for row in await tx.all(ALL_HOSTS)}


async def save(tx: Tx, host: Host) -> None:
    await tx.run(SAVE_HOST, id=host.id, turn=host.turn, gate=host.gate.model_dump_json())


def midnight(now: float) -> float:
    return (
        datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    )


async def over_cap(tx: Tx, offer: Offer) -> bool:
    """Whether runs that no human asked for have spent the day's allowance."""
    if not (cap := offer.limits.unattended_usd_per_day):
        return False
    return await tx.one(UNATTENDED_SPEND, since=midnight(tx.now)) >= cap


async def send_errand(
    tx: Tx, errand: str, host: str, task: str, details: dict[str, Any], life: float
) -> None:
    """A host that has not picked it up within `life` seconds never will."""
    await tx.run(
        ADD_ERRAND,
        id=errand,
        host=host,
        task=task,
        details=json.dumps(details),
        expires_at=tx.now + life,
    )
    tx.ring(f"host:{host}")


async def ask(tx: Tx, errand: str, host_id: str, task: str, **details: Any) -> Any:
    """For a handler to return: Pending until the host has answered, and then its answer."""
    tx.watch(f"errand:{errand}")
    row = await tx.first(GET_ERRAND, id=errand)
    if row and row["reply"]:
        await tx.run(FORGET_ERRAND, id=errand)
        reply = json.loads(row["reply"])
        return Refusal(reply["refusal"]) if reply["refusal"] else reply["answer"]
    host = await load(tx, host_id)
    name = host.name if host else host_id
    if not host or host.unreachable:
        raise Refusal(f"The host {name} is unreachable. Start `cruxd daemon` there.")
    if row:  # while someone waits for it, it must reach a host that has restarted
        await tx.run(RENEW_ERRAND, id=errand, expires_at=tx.now + UNREACHABLE_AFTER)
    else:
        await send_errand(tx, errand, host_id, task, details, UNREACHABLE_AFTER)
    return Pending(Refusal(f"The host {name} has not answered yet. Try again."), UNREACHABLE_AFTER)


async def take_reply(tx: Tx, reply: Reply) -> None:
    """Only the first reply to an errand counts."""
    if errand := await tx.first(UNANSWERED_ERRAND, id=reply.errand):
        answer = reply.model_dump_json(include={"answer", "refusal"})
        await tx.run(ANSWER_ERRAND, id=reply.errand, reply=answer)
        tx.ring(f"errand:{reply.errand}")
        if follow_up := FOLLOW_UPS.get(errand["task"]):
            await follow_up(tx, errand, reply)
