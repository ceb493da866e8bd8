"""Lets a request name a thread by its change's slug, wherever it may give a thread's number."""

import re

from cruxd.protocol.changes.names import THREAD_FIELDS
from cruxd.server.changes import changes
from cruxd.server.hub import Caller, Hub

_SLUG = re.compile(r"(?![0-9]+$)\w[\w.-]{0,63}")


async def resolved(hub: Hub, caller: Caller, fields: dict[str, object]) -> dict[str, object]:
    """The fields, with numbers for slugs. What names no change is left for `parse` to refuse."""

    async def number(value: object) -> object:
        if not (isinstance(value, str) and _SLUG.fullmatch(value)):
            return value
        found = await hub.db.transact(
            caller.account, lambda tx: changes.named(tx, value), writes=False
        )
        return found.item if found and caller.project in (None, found.project) else value

    for name in fields.keys() & THREAD_FIELDS:
        given = fields[name]
        fields[name] = (
            [await number(v) for v in given] if isinstance(given, list) else await number(given)
        )
    return fields
