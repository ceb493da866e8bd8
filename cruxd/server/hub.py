"""Carries out an operation for a caller. The API and the page both come through here.

A handler runs inside one transaction. If it returns, with a reply or with `Pending`, all that it
wrote commits. To refuse, it raises `Refusal`, and all that it wrote is rolled back. No handler
returns a refusal.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar, get_type_hints

from cruxd.config import Config
from cruxd.protocol.accounts.routes import Role
from cruxd.protocol.base import USERS, Operation, Replying, Signed
from cruxd.protocol.wire import R_co
from cruxd.server.accounts.queries import (
    HOLD_LEASE,
    KEEP_REPLY,
    KEPT_REPLY,
    NAME_OF_AGENT,
    TOKEN_BEARER,
    Bearer,
)
from cruxd.server.store import Database, Tx
from cruxd.system.errors import Refusal

NO_ACCOUNT = 0  # Some transactions, such as checking a token, belong to no account.
FIRST_ACCOUNT = 1

R = TypeVar("R")


# Only "human" lifts the bounds on unattended work. So a new source of requests gets a kind of its
# own here, and is then bounded like any agent.
Kind = Literal[
    "human", "lead", "crew", "worker", "reviewer", "outside", "schedule", "forge", "unidentified"
]
_KIND_OF_AGENT_TOKEN: dict[Role, Kind] = {
    "lead": "lead",
    "crew": "crew",
    "worker": "worker",
    "review": "reviewer",
}


@dataclass(frozen=True)
class Caller(Bearer):
    """Whoever asked for an operation.

    The inherited fields come from the token. The hub fills in `name` and `kind` before each
    handler runs, so a handler never has to work out who it is serving.
    """

    name: str = ""  # The caller's posts are signed with this.
    kind: Kind = "unidentified"


async def _identify(tx: Tx, caller: Caller, op: Operation) -> Caller:
    """Decides who the caller is. No other code does.

    An agent that cruxd started has a token that says what it is. A lead under tmux and an outside
    agent use the owner's own socket or token, so only the name that they sign with gives them away.
    """
    name = caller.actor or (op.actor if isinstance(op, Signed) else None) or "user"
    if caller.role not in USERS:
        kind = _KIND_OF_AGENT_TOKEN[caller.role]
    elif name.startswith("lead-"):
        kind = "lead"
    elif name != "user" and await tx.first(NAME_OF_AGENT, name=name) is not None:
        kind = "outside"
    else:
        kind = "human"
    return replace(caller, name=name, kind=kind)


OPERATOR = Caller(FIRST_ACCOUNT, "operator")


@dataclass(frozen=True)
class Pending(Generic[R_co]):
    """What a handler returns when it has no final reply yet. This is how every long poll works.

    A handler never waits, because its open transaction would hold up every other writer. It calls
    `tx.watch(topic)`, reads the database, and returns `Pending` if what it wants is not there. The
    hub commits, and sleeps outside any transaction until another commit calls `tx.ring` on that
    topic. Then the hub runs the handler again from the top. The handler watches before it reads,
    so a commit that lands between the read and the sleep still wakes it.

    A ring carries no data, and means only that the handler should look again. So a handler may
    run many times for one request, and whatever it writes must be safe to repeat. Nothing about a
    waiting request is stored: if the server restarts, the client asks again and loses nothing.

    The hub stops after the operation's `wait` seconds, or after `patience` seconds if that is
    longer. It then replies with `meanwhile`, or raises it if it is a refusal. What the handler
    wrote while waiting, such as an errand for a host, has been committed by then and stays.

    Time passing rings no topic. If the clock alone could change the reply, `recheck` says after
    how many seconds to look again. If the next look should ask something else, such as a tail
    with a later cursor, `then` is the operation to use.
    """

    meanwhile: R_co | Refusal
    recheck: float | None = None
    then: Operation | None = None
    patience: float = 0


Proviso = Callable[[Tx], Awaitable[None]]
Handler = Callable[[Tx, Caller, Any], Awaitable[Any]]


def by_operation(handlers: Iterable[Handler]) -> dict[type[Operation], Handler]:
    """Each handler, under the operation that its `op` parameter names."""
    return {get_type_hints(handler)["op"]: handler for handler in handlers}


def new_token() -> str:
    return "crux_" + secrets.token_urlsafe(32)


def fingerprint(secret: str) -> str:
    """What is stored in place of a secret, so that the database never holds the secret itself."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Hub:
    def __init__(
        self,
        db: Database,
        config: Callable[[], Config],
        instance: str,
        handlers: Mapping[type[Operation], Handler],
    ) -> None:
        self._handlers = handlers
        self.db = db
        self.config = config
        self.instance = instance  # This server holds its leases under this name.

    async def authenticate(self, token: str) -> Caller:
        bearer = await self.db.transact(
            NO_ACCOUNT, lambda tx: tx.first(TOKEN_BEARER, hash=fingerprint(token)), writes=False
        )
        if not bearer:
            raise Refusal(
                "The token is missing, revoked, or from a run that has ended.\n"
                "Set CRUX_API_TOKEN; `cruxd account token` on the server's machine makes one.",
                "unauthenticated",
            )
        return Caller(**vars(bearer))

    async def perform(
        self,
        caller: Caller,
        op: Replying[R],
        *,
        key: str | None = None,
        token: str | None = None,
        provided: Proviso | None = None,
    ) -> R:
        """Runs the operation's handler, and waits while its reply is `Pending`.

        A request that repeats an idempotency `key` gets the first reply, and is not carried out
        again. The `token` is checked again after each wait, in case it was revoked meanwhile.
        `provided` runs just before the handler, in its transaction, and may refuse.
        """
        assert isinstance(op, Operation)
        reply: R = await self._perform(caller, op, key, token, provided)
        return reply

    async def _perform(
        self,
        caller: Caller,
        op: Operation,
        key: str | None,
        token: str | None,
        provided: Proviso | None,
    ) -> Any:
        if caller.role not in op.roles:
            raise Refusal(f"A {caller.role}'s token does not allow {op.route}.", "forbidden")
        wait = getattr(op, "wait", None)
        key = key if op.writes() and op.replayable and wait is None else None
        replay = key and fingerprint(f"{caller.run} {op.route} {key}")

        async def attempt(tx: Tx) -> Any:
            if replay and (before := await tx.first(KEPT_REPLY, key=replay)):
                return json.loads(before)
            if provided:
                await provided(tx)
            reply = await self._handlers[type(op)](tx, await _identify(tx, caller, op), op)
            if replay and not isinstance(reply, Pending):
                await tx.run(KEEP_REPLY, key=replay, reply=json.dumps(reply))
            return reply

        began = time.monotonic()
        with self.db.listening() as listener:
            while True:
                reply = await self.db.transact(
                    caller.account, attempt, writes=op.writes(), listener=listener
                )
                if not isinstance(reply, Pending):
                    return reply
                if (left := began + max(wait or 0, reply.patience) - time.monotonic()) <= 0.001:
                    break
                await listener.wait(left if reply.recheck is None else min(left, reply.recheck))
                op = reply.then or op
                if token:
                    await self.authenticate(token)
        if isinstance(reply.meanwhile, Refusal):
            raise reply.meanwhile
        return reply.meanwhile

    async def holds(self, tx: Tx, lease: str, ttl: float) -> bool:
        """Takes or renews a lease, and says whether this server has it.

        Call this in the transaction that needs the lease, so that it cannot lapse in between.
        """
        held = await tx.first(HOLD_LEASE, name=lease, holder=self.instance, until=tx.now + ttl)
        return held is not None
