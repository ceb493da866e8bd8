"""Tells a client who it is."""

from cruxd.protocol.accounts.callers import WhoAmI
from cruxd.server.hub import Caller, Handler
from cruxd.server.store import Row, Tx


async def who_am_i(tx: Tx, caller: Caller, op: WhoAmI) -> Row:
    return {key: getattr(caller, key) for key in ("role", "actor", "project", "item")}


HANDLERS: list[Handler] = [who_am_i]
