"""The HTTP API: one route for each operation, with JSON in and out."""

import json
from typing import Any, Literal

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from cruxd import __version__
from cruxd.protocol.base import Op, Operation, Value, parse
from cruxd.protocol.threads.operations import Tail
from cruxd.protocol.web.operations import Gauges, PageAddress
from cruxd.protocol.web.routes import PublicAddress
from cruxd.protocol.wire import TEXT_LIMIT, VERSION_HEADER
from cruxd.server.changes import slugs
from cruxd.server.features import HANDLERS
from cruxd.server.hub import NO_ACCOUNT, OPERATOR, Caller, Hub
from cruxd.server.threads.queries import LATEST_EVENT
from cruxd.server.web import metrics
from cruxd.system.errors import Code, Refusal, Unreachable

log = structlog.get_logger()

_BODY_LIMIT = 13 * TEXT_LIMIT  # A body may hold two texts, with every byte of them escaped.
# A JSON value of three bytes takes hundreds once it is parsed, so size alone is no bound on memory.
_MOST_VALUES = 50_000


def application(hub: Hub, *, private: bool) -> web.Application:
    """A caller with no token is the operator on the private socket, and is refused elsewhere."""

    async def healthz(_request: web.Request) -> web.Response:
        try:
            await hub.db.transact(NO_ACCOUNT, lambda tx: tx.first(LATEST_EVENT), writes=False)
        except Unreachable:  # This route needs no token, so it does not give the cause.
            return reply({"ok": False, "code": "unavailable"}, 503)
        return reply({"ok": True})

    async def gauges(request: web.Request) -> web.Response:
        figures = await hub.perform(await caller_of(request, hub, private=private), Gauges())
        return web.Response(
            text=metrics.exposition(figures), headers={"Content-Type": metrics.CONTENT_TYPE}
        )

    async def page_address(request: web.Request) -> web.Response:
        await caller_of(request, hub, private=private)
        await asked(request, PageAddress)
        return reply(PublicAddress(public_url=hub.config().server.public_url))

    app = web.Application(client_max_size=_BODY_LIMIT, middlewares=[_errors_as_json])
    for operation in HANDLERS:
        method, path = operation.route.method, operation.route.template
        app.router.add_route(method, path, _endpoint(hub, operation, private))
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/metrics", gauges)
    app.router.add_get(PageAddress.route.template, page_address)
    return app


def reply(value: Any, status: int = 200) -> web.Response:
    data = value.model_dump(mode="json") if isinstance(value, Value) else value
    return web.json_response(data, status=status, headers={VERSION_HEADER: __version__})


def _error(
    message: str, code: Code | Literal["unavailable", "internal"], status: int
) -> web.Response:
    """Every error has a code. The two that no refusal has mean that the server itself failed."""
    return reply({"error": message, "code": code}, status)


def _bearer(request: web.Request) -> str | None:
    header = request.headers.get("Authorization")
    return header if header is None else header.partition(" ")[2].strip()


async def caller_of(request: web.Request, hub: Hub, *, private: bool) -> Caller:
    token = _bearer(request)
    return OPERATOR if private and token is None else await hub.authenticate(token or "")


async def asked(request: web.Request, operation: type[Op]) -> Op:
    return parse(operation, await _fields(request, operation))


async def _fields(request: web.Request, operation: type[Operation]) -> dict[str, Any]:
    theirs = request.headers.get(VERSION_HEADER, __version__)
    if theirs != __version__ and not operation.route.timeless:
        raise Refusal(
            f"This client is cruxd {theirs[:20]}, and the server is {__version__}.\n"
            "Upgrade the older one, then run `cruxd daemon --restart`; workers survive it.",
            "version_mismatch",
        )
    fields = dict(request.query) if request.method == "GET" else await _body(request)
    if theirs != __version__:  # A newer client may send fields that this server does not know.
        fields = {name: fields[name] for name in fields.keys() & operation.model_fields}
    return fields | dict(request.match_info)


def _endpoint(hub: Hub, operation: type[Operation], private: bool) -> Handler:
    async def serve(request: web.Request) -> web.Response:
        caller = await caller_of(request, hub, private=private)
        fields = await _fields(request, operation)
        if operation is not Tail:  # its `after` is a place among the events, and not a thread
            fields = await slugs.resolved(hub, caller, fields)
        op, key = parse(operation, fields), request.headers.get("Idempotency-Key")
        return reply(await hub.perform(caller, op, key=key, token=_bearer(request)))

    return serve


def _values_in(body: bytes) -> int:
    """Counts the commas and brackets that are outside strings, and builds nothing."""
    outside = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * _MOST_VALUES)[::2]
    return sum(map(b"".join(outside).count, b",[{"))


async def _body(request: web.Request) -> dict[str, Any]:
    body = await request.read()
    if len(body) > _MOST_VALUES and _values_in(body) > _MOST_VALUES:
        raise Refusal(
            f"The request is too large: it may hold {_MOST_VALUES:,} values.", "too_large"
        )
    try:
        fields = json.loads(body.decode("utf-8-sig") or "{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise Refusal("The body must be one JSON object.", "invalid")
    return fields


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return _error(str(refusal), refusal.code, refusal.status)
    except Unreachable as trouble:
        return _error(str(trouble), "unavailable", 503)
    except web.HTTPRequestEntityTooLarge:
        return _error("The request is too large: a text may be up to 1 MB.", "too_large", 413)
    except web.HTTPError as error:
        code: Code = "not_found" if error.status == 404 else "invalid"
        return _error(f"{error.reason}: {request.method} {request.path}", code, error.status)
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        log.exception("request_failed", route=f"{request.method} {request.path}")
        return _error("it met a fault, which is in its log.", "internal", 500)
