"""Turns a submitted form into the operation that its button names."""

from collections.abc import Mapping
from urllib.parse import parse_qsl

from aiohttp import web

from cruxd.protocol.base import Operation, parse
from cruxd.protocol.runs.operations import CancelRun, Spawn
from cruxd.protocol.threads.operations import Activity, Answer, Done, NewThread
from cruxd.server.web import guard
from cruxd.server.web.pages.visit import Visit
from cruxd.system.errors import Refusal


async def read(request: web.Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await request.read()).decode(), max_num_fields=20))
    except ValueError:
        raise Refusal("The form could not be read. Reload the page.", "invalid") from None


async def carry_out(visit: Visit) -> str:
    """Does what the submitted form asks, and returns the address to show next."""
    form, item = await read(visit.request), visit.request.match_info.get("item")
    operation, fields = _meaning(form, item)
    op = parse(operation, dict(fields))
    if not form.get("key"):
        raise Refusal("The form has no key. Reload the page.", "invalid")
    # A form sent again is a repeat only if it says the same thing.
    key = f"{form['key']} {op.model_dump_json()}"
    reply = await visit.hub.perform(visit.caller, op, key=key)
    if "next" in form:
        return guard.local_path(form["next"])
    return f"/threads/{item or reply.get('item') or reply['id']}"


def _meaning(
    form: dict[str, str], item: str | None
) -> tuple[type[Operation], Mapping[str, object]]:
    text = form.get("text", "")
    optional = text if text.strip() else None
    project = form.get("project", "").strip()
    match form.get("do"), item:
        case "push", None:
            return NewThread, {"project": project, "text": text}
        case "spawn", None:
            return Spawn, {"project": project, "new": text}
        case "reply", str():
            return Activity, {"item": item, "text": text}
        case ("spawn" | "resume") as verb, str():
            fields = {"resume": verb == "resume", "reopen": "reopen" in form}
            return Spawn, {"item": item, "brief": optional, **fields}
        case "answer", str():
            return Answer, {"item": item, "need": form.get("need"), "text": text}
        case "acknowledge", str():
            return Answer, {"item": item, "need": form.get("need"), "text": "Dealt with."}
        case "cancel", str():
            return CancelRun, {"item": item, "note": optional or "stopped from the page"}
        case ("done" | "drop") as verb, str():
            return Done, {"item": item, "note": optional, "drop": verb == "drop"}
    raise Refusal("The form names nothing to do. Reload the page.", "invalid")
