"""What the hub promises of every operation: its declared reply, and what a refusal undoes."""

from types import UnionType
from typing import Any, Never, Union, get_args, get_origin, get_type_hints

import pytest
from aiohttp.test_utils import TestClient, TestServer

from cruxd.protocol.threads.operations import List, NewThread, Projects
from cruxd.protocol.wire import TEXT_LIMIT, VERSION_HEADER
from cruxd.server import api
from cruxd.server.features import HANDLERS
from cruxd.server.hub import OPERATOR, Hub, Pending
from cruxd.system.errors import Refusal, Unreachable


def alternatives(hint):
    return set(get_args(hint)) if get_origin(hint) in (Union, UnionType) else {hint}


@pytest.mark.parametrize("operation", HANDLERS, ids=lambda operation: operation.__name__)
def test_a_handler_returns_the_reply_that_its_operation_declares(operation):
    [declared] = get_args(operation.route.__orig_class__)
    returned = alternatives(get_type_hints(HANDLERS[operation])["return"])
    assert declared not in (Any, dict[str, Any], list[dict[str, Any]])
    assert returned - {Pending[declared], Pending[Never]} == alternatives(declared)


def hub_with(office, operation, handler):
    return Hub(office.db, lambda: office.config, "test", {**HANDLERS, operation: handler})


async def test_a_refusal_undoes_what_its_handler_wrote(office):
    async def write_then_refuse(tx, caller, op):
        await HANDLERS[NewThread](tx, caller, op)
        raise Refusal("No.")

    hub = hub_with(office, NewThread, write_then_refuse)
    with pytest.raises(Refusal, match="No"):
        await hub.perform(OPERATOR, NewThread(project="web", text="Gone."))
    assert await office.do(List()) == []


async def test_a_wait_that_runs_out_keeps_what_its_handler_wrote(office):
    async def write_then_wait(tx, caller, op):
        await HANDLERS[NewThread](tx, caller, op)
        return Pending(Refusal("Too late."))

    hub = hub_with(office, NewThread, write_then_wait)
    with pytest.raises(Refusal, match="Too late"):
        await hub.perform(OPERATOR, NewThread(project="web", text="Kept."))
    assert [thread["text"] for thread in await office.do(List())] == ["Kept."]


async def test_every_http_error_has_a_code(office):
    faults = [Unreachable("The database is away."), ZeroDivisionError()]

    async def fail(tx, caller, op):
        raise faults.pop(0)

    app = api.application(hub_with(office, Projects, fail), private=True)
    async with TestClient(TestServer(app)) as client:

        async def error(method, path, **options):
            response = await client.request(method, path, **options)
            return response.status, (await response.json())["code"]

        assert await error("GET", "/api/items/7") == (404, "not_found")
        assert await error("GET", "/api/nothing") == (404, "not_found")
        assert await error("DELETE", "/api/items") == (405, "invalid")
        assert await error("POST", "/api/items", data="[") == (400, "invalid")
        huge = "x" * 14 * TEXT_LIMIT
        assert await error("POST", "/api/items", data=huge) == (413, "too_large")
        old = {VERSION_HEADER: "0.0.1"}
        assert await error("GET", "/api/items", headers=old) == (409, "version_mismatch")
        assert await error("GET", "/api/projects") == (503, "unavailable")
        assert await error("GET", "/api/projects") == (500, "internal")
