"""Carries out an operation for a caller. The API and the page both come through here."""

import hashlib
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from cruxd.config import Config
from cruxd.protocol.base import USERS, Operation, Role, Signed
from cruxd.server.store import Database, Tx
from cruxd.system.errors import Refusal

NO_ACCOUNT = 0  # for transactions that come before, or stand above, any account
FIRST_ACCOUNT = 1


@dataclass(frozen=True)
class Caller:
    account: int
    role: Role
    actor: str | None = None  # an agent's token fixes its byline
    project: str | None = None
    item: int | None = None
    run: str | None = None

    def byline(self, op: Signed) -> str:
        return self.actor or op.actor or "user"

    def is_lead(self, op: Signed) -> bool:
        """A lead under tmux comes through the user's own socket, and is known only by name."""
        return self.role == "lead" or self.byline(op).startswith("lead-")

    def is_human(self, op: Signed) -> bool:
        return self.role in USERS and not self.is_lead(op)


OPERATOR = Caller(FIRST_ACCOUNT, "operator")


@dataclass(frozen=True)
class Pending:
    """Nothing to say yet. The handler runs again when a topic that it watched rings."""

    meanwhile: Any  # the reply if the wait runs out
    recheck: float | None = None  # seconds until the clock alone could change the answer
    then: Operation | None = None  # what to ask next time, if not the same
    patience: float = 0  # seconds to wait in all, though the operation did not ask to


Handler = Callable[[Tx, Caller, Any], Awaitable[Any]]
HANDLERS: dict[type[Operation], Handler] = {}
H = TypeVar("H", bound=Handler)


def handles(handler: H) -> H:
    """Registers the handler of the operation that its `op` parameter names."""
    HANDLERS[get_type_hints(handler)["op"]] = handler
    return handler


def new_token() -> str:
    return "crux_" + secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Hub:
    def __init__(self, db: Database, config: Callable[[], Config], instance: str) -> None:
        self.db = db
        self.config = config
        self.instance = instance  # its name as the holder of a lease

    async def authenticate(self, token: str) -> Caller:
        bearer = await self.db.transact(
            NO_ACCOUNT, lambda tx: tx.first("accounts.bearer", hash=digest(token)), writes=False
        )
        if not bearer:
            raise Refusal(
                "The token is missing, revoked, or from a run that has ended.\n"
                "Set CRUX_API_TOKEN; `cruxd account token` on the server's machine makes one.",
                401,
            )
        return Caller(**bearer)

    async def perform(
        self, caller: Caller, op: Operation, *, key: str | None = None, token: str | None = None
    ) -> Any:
        """A repeat of a `key` gets the first reply. A `token` is checked again after any wait."""
        if caller.role not in op.roles:
            raise Refusal(f"A {caller.role}'s token does not allow {op.route}.", 403)
        wait = getattr(op, "wait", None)
        key = key if op.writes() and op.replayable and wait is None else None
        replay = key and digest(f"{caller.run} {op.route} {key}")

        async def attempt(tx: Tx) -> Any:
            if replay and (before := await tx.first("accounts.replay", key=replay)):
                return json.loads(before["reply"])
            reply = await HANDLERS[type(op)](tx, caller, op)
            if replay and not isinstance(reply, Pending | Refusal):
                await tx.run("accounts.keep_reply", key=replay, reply=json.dumps(reply))
            return reply

        began = time.monotonic()
        with self.db.listening() as listener:
            while True:
                reply = await self.db.transact(
                    caller.account, attempt, writes=op.writes(), listener=listener
                )
                if not isinstance(reply, Pending):
                    break
                if (left := began + max(wait or 0, reply.patience) - time.monotonic()) <= 0.001:
                    break
                await listener.wait(left if reply.recheck is None else min(left, reply.recheck))
                op = reply.then or op
                if token:
                    await self.authenticate(token)
        reply = reply.meanwhile if isinstance(reply, Pending) else reply
        if isinstance(reply, Refusal):  # returned, not raised, so that its transaction committed
            raise reply
        return reply

    async def holds(self, tx: Tx, lease: str, ttl: float) -> bool:
        """Takes or renews a lease, in the transaction that acts on it: a lapsed holder cannot."""
        held = await tx.first(
            "accounts.hold_lease", name=lease, holder=self.instance, until=tx.now + ttl
        )
        return held is not None
