"""Sign-in links and the sessions that they become. Only the fingerprints of both are stored."""

import secrets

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


async def invite(tx: Tx) -> str:
    """Makes a link and returns its code, in hex since chat apps restyle or trim `_` and `-`."""
    code = secrets.token_hex(16)
    await tx.run(FORGET_EXPIRED_SESSIONS)
    await tx.run(ADD_LINK, hash=fingerprint(code), until=tx.now + LINK_LIFE)
    return code


async def begin(hub: Hub, code: str) -> str:
    """Uses a link up, and returns the secret of its session."""
    secret = secrets.token_urlsafe(32)
    used = await hub.db.transact(
        NO_ACCOUNT,
        lambda tx: tx.first(
            USE_LINK,
            link=fingerprint(code),
            session=fingerprint(secret),
            until=tx.now + SESSION_LIFE,
        ),
    )
    if used is None:
        raise Refusal("That link has been used, or has expired.", "unauthenticated")
    return secret


async def caller_of(hub: Hub, secret: str) -> Caller:
    account = await hub.db.transact(
        NO_ACCOUNT, lambda tx: tx.first(GET_SESSION, hash=fingerprint(secret)), writes=False
    )
    if account is None:
        raise Refusal("This browser is not signed in.", "unauthenticated")
    return Caller(account, "user")


async def end(hub: Hub, caller: Caller, secret: str) -> None:
    await hub.db.transact(caller.account, lambda tx: tx.run(END_SESSION, hash=fingerprint(secret)))


async def end_all(tx: Tx, account: int) -> int:
    """Ends the account's sessions and unused links. Returns how many browsers were signed in."""
    ended = await tx.all(END_ALL_SESSIONS, owner=account)
    return sum(row.signed_in and row.expires_at > tx.now for row in ended)
