"""Tells a client who it is."""

from cruxd.protocol.callers import WhoAmI
from cruxd.server.hub import Caller, handles
from cruxd.server.store import Row, Tx


@handles
async def who_am_i(tx: Tx, caller: Caller, op: WhoAmI) -> Row:
    return {key: getattr(caller, key) for key in ("role", "actor", "project", "item")}
