import asyncio
import re

import pytest

from cruxd.config import Config, Server
from cruxd.protocol.accounts.operations import AddAccount, AddToken, Revoke
from cruxd.protocol.messages.operations import Upload
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import List, NewThread
from cruxd.protocol.web.operations import SignInLink, SignOutEverywhere
from cruxd.server.web import guard, sessions
from cruxd.system.errors import Refusal

PAGES = [
    "/",
    "/threads",
    "/threads/1",
    "/threads/1/posts/0",
    "/projects",
    "/board",
    "/timeline",
    "/queue",
]
NEW_THREAD = {"do": "push", "project": "web", "text": "Mine a coin."}
PUBLIC = "https://crux.example"


async def link_of(office):
    return (await office.do(SignInLink()))["path"]


async def test_nothing_is_shown_or_done_without_a_sign_in(office, stranger):
    await office.do(NewThread(project="web", text="A private matter."))
    for path in [*PAGES, "/live", "/threads/1/progress", "/threads/1/review", "/nowhere"]:
        assert "private matter" not in await stranger.get(path, 401)
    await stranger.post("/threads", 401, **NEW_THREAD)
    await stranger.post("/threads/1", 401, do="done")
    assert [row["state"] for row in await office.do(List(state="all"))] == ["idle"]


async def test_a_link_outlives_its_preview_and_then_works_once(office, visitor, stranger):
    link = await link_of(office)
    await stranger.get(link)
    await stranger.get("/", 401)
    await visitor.post("/sign-in", link=link)
    await visitor.get("/")
    await stranger.post("/sign-in", 401, link=link)
    await stranger.get("/", 401)


async def test_links_and_sessions_expire(office, visitor, stranger):
    link = await link_of(office)
    office.now += sessions.LINK_LIFE
    await stranger.post("/sign-in", 401, link=link)
    await visitor.get("/")
    office.now += sessions.SESSION_LIFE
    await visitor.get("/", 401)
    await link_of(office)
    assert len(await office.sql("SELECT * FROM sessions")) == 1


async def test_a_link_a_session_and_a_token_cannot_stand_in_for_each_other(office, stranger):
    [cookie] = (await stranger.sign_in()).cookies.values()
    stranger.http.cookie_jar.clear()
    code = (await link_of(office)).rpartition("/")[2]
    token = (await office.do(AddToken(name="default")))["token"]
    await stranger.get("/", headers={"Cookie": f"{cookie.key}={cookie.value}"})
    for other in (code, token):
        await stranger.get("/", 401, {"Cookie": f"{cookie.key}={other}"})
    for other in (cookie.value, stranger.key, token):
        await stranger.post("/sign-in", 401, link=other)
    await stranger.get("/api/items", 401, {"Authorization": f"Bearer {cookie.value}"})
    await stranger.get("/api/items", 401, {"Cookie": f"{cookie.key}={cookie.value}"})


async def test_no_link_or_session_is_stored_as_it_is(office, stranger):
    link = (await office.do(SignInLink(), key="repeatable"))["path"]
    [cookie] = (await stranger.sign_in()).cookies.values()
    stored = str([await office.sql(f"SELECT * FROM {table}") for table in ("sessions", "replays")])
    assert link.rpartition("/")[2] not in stored and cookie.value not in stored
    assert stranger.key not in stored
    assert cookie["httponly"] and cookie["samesite"] == "Lax"


async def test_signing_out_ends_that_session_on_the_server_and_no_other(visitor, stranger):
    [cookie] = (await stranger.sign_in()).cookies.values()
    await stranger.post("/sign-out")
    await stranger.get("/", 401, {"Cookie": f"{cookie.key}={cookie.value}"})
    await visitor.get("/")


@pytest.mark.parametrize("op", [Revoke(name="default"), SignOutEverywhere()], ids=type)
async def test_a_revoke_ends_sessions_links_and_open_streams(office, visitor, stranger, op):
    link = await link_of(office)
    async with visitor.send("GET", "/live") as stream:
        await stream.content.readuntil(b"\n\n")
        assert (await office.do(op))["signed_out"] == 1
        await office.do(NewThread(project="web", text="News."))
        assert await stream.read() == b""
    await visitor.get("/", 401)
    await stranger.post("/sign-in", 401, link=link)


async def test_a_runs_token_never_signs_in(office, stranger):
    await office.do(Spawn(project="web", new="A task."))
    [job] = await office.host().take()
    bearer = {"Authorization": f"Bearer {job.token}"}
    await stranger.get("/api/items/1", headers=bearer)
    await stranger.get("/threads/1", 401, bearer)
    async with stranger.http.post("/api/web/links", headers=bearer) as reply:
        assert reply.status == 403


async def test_an_account_sees_and_touches_only_its_own(office, visitor, stranger):
    await office.do(Spawn(project="web", new="A private matter."))
    host = office.host()
    await host.end(*await host.take())
    other = await office.hub.authenticate((await office.do(AddAccount(name="other")))["token"])
    await stranger.sign_in(other)
    for path in PAGES:
        assert "private matter" not in await stranger.get(path, 404 if "/1" in path else 200)
    await stranger.post("/threads/1", 404, do="done", seen="")
    await office.do(Revoke(name="other"))
    await visitor.get("/")


@pytest.mark.parametrize("host", ["evil.example", "127.0.0.1.evil.example:80", "localhost@evil"])
async def test_a_wrong_host_gets_nowhere(office, visitor, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    link = await link_of(office)
    for path in ("/", link, "/static/page.js"):
        assert "server.public_url" in await visitor.get(path, 403, headers)
    await visitor.post("/threads", 403, headers, **NEW_THREAD)
    await visitor.post("/sign-in", 403, headers, link=link)
    assert await office.do(List()) == []


@pytest.mark.parametrize("origin", [None, "null", "https://evil.example", "http://127.0.0.1:1"])
async def test_a_cross_site_post_gets_nowhere(office, visitor, origin):
    await visitor.post("/threads", 403, {"Origin": origin}, **NEW_THREAD)
    await visitor.post("/sign-in", 403, {"Origin": origin}, link=await link_of(office))
    await visitor.post("/sign-out", 403, {"Origin": origin})
    assert await office.do(List()) == []
    await visitor.post("/threads", **NEW_THREAD)


@pytest.mark.parametrize("host", ["crux.example", "crux.example:443", "127.0.0.1:7420"])
async def test_behind_an_https_proxy_the_cookie_is_secure(office, stranger, host):
    office.config = Config(server=Server(public_url=PUBLIC + "/"))
    headers = {"Host": host, "Origin": PUBLIC}
    reply = await stranger.post("/sign-in", headers=headers, link=await link_of(office))
    cookie = reply.cookies["__Host-crux"]
    assert cookie["secure"]
    headers["Cookie"] = f"__Host-crux={cookie.value}"
    await stranger.post("/threads", headers=headers, **NEW_THREAD)
    await stranger.post("/threads", 403, headers | {"Origin": "http://crux.example"}, **NEW_THREAD)


def test_the_address_that_was_connected_to_is_a_good_host():
    guard.check_host("192.0.2.7:7420", "192.0.2.7", None)
    guard.check_host("[::1]:9000", "127.0.0.1", None)
    with pytest.raises(Refusal):
        guard.check_host("192.0.2.8:7420", "192.0.2.7", None)


async def test_neither_the_cookie_nor_the_key_alone_reads_or_does_anything(office, visitor):
    await office.do(NewThread(project="web", text="A private matter."))
    file = (await office.do(Upload(name="a.txt", data="c2VjcmV0")))["id"]
    others = ("/live", "/threads/1/progress", "/threads/1/review", f"/attachments/{file}")
    cookies = {cookie.key: cookie.value for cookie in visitor.http.cookie_jar}
    for half in ({"Crux-Session": None}, {"Crux-Session": next(iter(cookies.values()))}, None):
        if not half:
            visitor.http.cookie_jar.clear()
        for path in (*PAGES, *others):
            assert "private matter" not in await visitor.get(path, 401, half)
        for path in ("/threads", "/threads/1", "/queue", "/attachments?name=a", "/sign-out"):
            await visitor.post(path, 401, half, **NEW_THREAD)
    assert len(await office.do(List())) == 1


async def test_other_apps_odd_cookies_do_not_hide_the_sessions(visitor):
    [ours] = (f"{cookie.key}={cookie.value}" for cookie in visitor.http.cookie_jar)
    visitor.http.cookie_jar.clear()
    for odd in ('state={"a": [1, 2], "b": "c"}', "bare", 'half="open', "a b=c", "path=/", "$x=1"):
        await visitor.get("/", headers={"Cookie": f"{odd}; {ours}; {odd}"})


async def test_the_same_browser_may_send_its_link_again_and_no_other_may(office, visitor, stranger):
    link = await link_of(office)
    await asyncio.gather(*(visitor.post("/sign-in", link=link, key="mine") for _ in range(2)))
    await visitor.get("/")
    for key in ("another", ""):
        await stranger.post("/sign-in", 401, link=link, key=key)
    await visitor.post("/sign-out")
    await visitor.post("/sign-in", 401, link=link, key="mine")


async def test_an_attachment_is_served_only_as_bytes_to_save(office, visitor):
    page = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    async with visitor.send("POST", "/attachments?name=x.svg", data=page) as reply:
        file = await reply.json()
    async with visitor.send("GET", f"/attachments/{file['id']}") as reply:
        assert await reply.read() == page and reply.content_type == "application/octet-stream"
        assert reply.headers["Content-Disposition"] == "attachment"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


async def test_every_reply_carries_a_strict_policy(visitor):
    for path in ("/", "/nowhere", "/static/page.js", "/static/icon.svg", "/live", "/healthz"):
        async with visitor.send("GET", path) as reply:
            policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert set(re.findall(r" ([^ ;]+)(?:;|$)", policy)) == {"'none'", "'self'"}
