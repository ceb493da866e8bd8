"""Tells a client who it is."""

from cruxd.protocol.accounts.callers import WhoAmI
from cruxd.protocol.accounts.routes import TokenScope
from cruxd.server.hub import Caller, Handler
from cruxd.server.store import Tx


async def who_am_i(tx: Tx, caller: Caller, op: WhoAmI) -> TokenScope:
    return TokenScope(
        role=caller.role, actor=caller.actor, project=caller.project, item=caller.item
    )


HANDLERS: list[Handler] = [who_am_i]
