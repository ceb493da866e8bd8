"""Sign-in links and the sessions that they become. Only the fingerprints of both are stored."""

import hmac
import secrets
from typing import NamedTuple

from cruxd.server.hub import NO_ACCOUNT, Caller, Hub, fingerprint
from cruxd.server.store import Tx
from cruxd.server.web.queries import (
    ADD_LINK,
    END_ALL_SESSIONS,
    END_SESSION,
    FORGET_EXPIRED_SESSIONS,
    GET_SESSION,
    USE_LINK,
)
from cruxd.system.errors import Refusal

LINK_LIFE = 600
SESSION_LIFE = 30 * 86400


class Secret(NamedTuple):
    """A session's secret has two halves, and each is useless alone.

    No script can read the cookie, but a browser sends it to every port of the host. The key is in
    the storage of the page's own origin, and the page's script sends it in a header.
    """

    cookie: str
    key: str

    @property
    def hash(self) -> str:
        return fingerprint(f"{self.cookie} {self.key}")


async def invite(tx: Tx) -> str:
    """Makes a link and returns its code, in hex since chat apps restyle or trim `_` and `-`."""
    code = secrets.token_hex(16)
    await tx.run(FORGET_EXPIRED_SESSIONS)
    await tx.run(ADD_LINK, hash=fingerprint(code), until=tx.now + LINK_LIFE)
    return code


async def begin(hub: Hub, code: str, attempt: str) -> Secret:
    """Uses a link up, and returns the secret of its session.

    `attempt` is a random value of the browser's. The secret is derived from it and the link, so
    the same browser may send the link again, after a double tap or a lost reply, and no other can.
    """
    seed = f"{code} {attempt or secrets.token_hex()}".encode(errors="replace")
    secret = Secret(*(hmac.digest(seed, half.encode(), "sha256").hex() for half in Secret._fields))

    async def use(tx: Tx) -> int | None:
        until = tx.now + SESSION_LIFE
        await tx.run(USE_LINK, link=fingerprint(code), session=secret.hash, until=until)
        return await tx.first(GET_SESSION, hash=secret.hash)

    if await hub.db.transact(NO_ACCOUNT, use) is None:
        raise Refusal("That link has been used, or has expired.", "unauthenticated")
    return secret


async def caller_of(hub: Hub, secret: Secret) -> Caller:
    account = await hub.db.transact(
        NO_ACCOUNT, lambda tx: tx.first(GET_SESSION, hash=secret.hash), writes=False
    )
    if account is None:
        raise Refusal("This browser is not signed in.", "unauthenticated")
    return Caller(account, "user")


async def end(hub: Hub, caller: Caller, secret: Secret) -> None:
    await hub.db.transact(caller.account, lambda tx: tx.run(END_SESSION, hash=secret.hash))


async def end_all(tx: Tx, account: int) -> int:
    """Ends the account's sessions and unused links. Returns how many browsers were signed in."""
    ended = await tx.all(END_ALL_SESSIONS, owner=account)
    return sum(row.signed_in and row.expires_at > tx.now for row in ended)
