"""Accounts, their settings, and what a token gets on every route that there is."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from aiohttp.test_utils import TestClient, TestServer

from cruxd.protocol.accounts.operations import AddAccount, AddToken, Revoke, Settings
from cruxd.protocol.base import parse
from cruxd.protocol.branches.diffs import DiffBranch
from cruxd.protocol.changes.operations import AddAgent, AddChange
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Need
from cruxd.server import api
from cruxd.server.features import HANDLERS
from cruxd.server.hosts import errands
from cruxd.server.hub import Caller
from cruxd.server.store import sqlite_file
from cruxd.system.errors import Refusal

CANARY = "canary"
ROUTES = sorted(HANDLERS, key=lambda operation: str(operation.route))


@pytest.fixture
async def ask(office):
    """Sends one request over TCP, and returns its status and its body."""
    async with TestClient(TestServer(api.application(office.hub, private=False))) as client:

        async def ask(route, token, fields):
            method, template = route.split()
            path = re.sub(r"\{(\w+)\}", lambda field: str(fields[field[1]]), template)
            query = {k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}
            headers = {} if token is None else {"Authorization": f"Bearer {token}"}
            given = {"params": query} if method == "GET" else {"json": fields}
            async with client.request(method, path, headers=headers, **given) as response:
                return response.status, await response.text()

        yield ask


@pytest.fixture
async def owned(office):
    """The first account's things, under the names of the fields that refer to them."""
    host, errand = office.host(name=CANARY), "e" * 12
    await office.do(Spawn(new=CANARY, project="web"))
    [ended] = await host.take()
    await host.end(ended, report=CANARY)
    await office.do(Spawn(item=1))
    [job] = await host.take()
    await office.do(Need(item=1, kind="decide", question=CANARY))
    secret = DiffBranch(project="app", subject={"item": 1, "base": CANARY}, neighbours=())
    await office.transact(lambda tx: errands.send(tx, errand, host.id, secret, 90))
    await office.do(AddChange(slug="login", project="web", text=CANARY, tasks=(CANARY,)))
    await office.do(AddAgent(name="builder", project="web", role=CANARY))
    return {
        "slug": "login",
        "agent": "builder",
        "item": 1,
        "items": [1],
        "project": "web",
        "name": "default",
        "run": job.run,
        "host": host.id,
        "errand": errand,
        "outcome": {"run": job.run, "ending": "reported"},
        "offer": host.offer.model_dump(mode="json") | {"name": "another"},
    }


def sample(schema, definitions):
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if alternatives := schema.get("anyOf"):
        return sample(alternatives[0], definitions)
    if choices := schema.get("enum"):
        return choices[0]
    if schema["type"] == "object":
        required = schema.get("required", ())
        return {name: sample(schema["properties"][name], definitions) for name in required}
    if schema["type"] == "array":
        return [
            sample(each, definitions) for each in schema.get("prefixItems") or [schema["items"]]
        ]
    return {"string": "a" * 12, "boolean": True}.get(schema["type"], 1)


def request_for(operation, owned):
    """Valid fields, which name the first account's things wherever they can."""
    schema = operation.model_json_schema()
    fields = sample(schema, schema.get("$defs", {}))
    fields |= {name: value for name, value in owned.items() if name in schema["properties"]}
    fields |= {"wait": 0} if "wait" in schema["properties"] else {}
    parse(operation, fields)
    return fields


async def first_accounts_rows(office):
    """Its own, and whatever refers to its thread."""
    rows = {"accounts": await office.sql("SELECT * FROM accounts WHERE id = 1")}
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("\n".join(sqlite_file.SCRIPTS))
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    for [table] in tables:
        found = await office.sql(f"SELECT * FROM {table}")
        rows[f"in {table}"] = [r for r in found if 1 in (r.get("account"), r.get("item"))]
    return rows


async def test_a_missing_revoked_or_ended_token_gets_nothing_on_any_route(office, ask, owned):
    revoked = (await office.do(AddToken(name="default")))["token"]
    assert (await ask("GET /api/items/1", revoked, {}))[0] == 200
    await office.do(Revoke(name="default", token=revoked))
    await office.do(Spawn(new="Short.", project="other"))
    host = office.host(["other"])
    [job] = await host.take()
    await host.end(job)
    before = await first_accounts_rows(office)
    for operation in ROUTES:
        for token in (None, "", "crux_unknown", revoked, job.token):
            status, body = await ask(str(operation.route), token, request_for(operation, owned))
            assert (status, list(json.loads(body))) == (401, ["error", "code"]), str(
                operation.route
            )
    assert await first_accounts_rows(office) == before


async def test_the_routes_that_are_no_operation_need_a_token_too_but_for_health(office, ask):
    served = api.application(office.hub, private=False).router.routes()
    others = {f"{route.method} {route.resource.canonical}" for route in served}
    others -= {str(operation.route) for operation in ROUTES}
    unguarded = {route for route in others if (await ask(route, None, {}))[0] != 401}
    assert unguarded == {"GET /healthz", "HEAD /healthz"}


async def test_another_accounts_token_sees_and_changes_nothing_on_any_route(office, ask, owned):
    stranger = (await office.do(AddAccount(name="second")))["token"]
    before = await first_accounts_rows(office)
    assert CANARY in json.dumps(before)
    for operation in ROUTES:
        fields = request_for(operation, owned)
        status, body = await ask(str(operation.route), stranger, fields)
        assert status < 500 and CANARY not in body, (str(operation.route), body)
        assert "{item}" not in str(operation.route) or status >= 400, str(operation.route)
        assert "user" in operation.roles or status == 403, str(operation.route)
        assert await first_accounts_rows(office) == before, str(operation.route)


async def test_revoking_an_empty_token_is_refused_rather_than_taken_for_done(office):
    with pytest.raises(Refusal, match="no such token"):
        await office.do(Revoke(name="default", token=""))


async def test_a_token_is_stored_only_as_its_hash(office):
    token = (await office.do(AddToken(name="default"), key="repeat"))["token"]
    stored = json.dumps(await first_accounts_rows(office))
    assert token not in stored and (await office.hub.authenticate(token)).account == 1


async def test_a_change_of_settings_keeps_what_it_leaves_out_and_refuses_nonsense(office, ask):
    token = (await office.do(AddToken(name="default")))["token"]

    async def patch(**silence):
        return (await ask("PATCH /api/account/settings", token, {"worker_silence": silence}))[0]

    assert [await patch(minutes=15), await patch(reap=True), await patch(minutes=10_080)] == [
        200
    ] * 3
    for bad in ({"minutes": 14}, {"minutes": 10_081}, {"reap": "yes"}, {"minute": 30}):
        assert await patch(**bad) == 400
    _, body = await ask("GET /api/account/settings", token, {})
    assert json.loads(body) == {
        "worker_silence": {"minutes": 10_080, "reap": True, "notify": False}
    }


async def test_the_environment_gives_only_a_new_account_its_first_values(office, monkeypatch):
    for name, value in {"MINUTES": "30", "REAP": "1", "NOTIFY": "true"}.items():
        monkeypatch.setenv(f"CRUX_WORKER_SILENCE_{name}", value)
    await office.do(AddAccount(name="second"))
    old, new = [(await office.do(Settings(), Caller(n, "user")))["worker_silence"] for n in (1, 2)]
    assert old == {"minutes": 240, "reap": False, "notify": False}
    assert new == {"minutes": 30, "reap": True, "notify": True}
    monkeypatch.setenv("CRUX_WORKER_SILENCE_MINUTES", "5")
    with pytest.raises(Refusal, match=r"CRUX_WORKER_SILENCE_MINUTES.*15"):
        await office.do(AddAccount(name="third"))
