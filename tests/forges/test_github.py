"""The client for GitHub, against a stand-in that is held to GitHub's OpenAPI description."""

import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import jsonschema
import pytest

from cruxd.host.forges import client
from cruxd.host.forges.client import ForgeDown, Rejected
from cruxd.host.forges.connecting import connect
from tests.support import github
from tests.support.github import TOKEN


@pytest.fixture
async def forge(desk):
    async with connect(desk.state, desk.config, "web") as connection:
        yield connection.forge


@pytest.fixture
def elsewhere():
    """Another host, which serves a long log and notes the headers that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.heard.append(str(self.headers))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"line\n" * 500_000 + f"token={TOKEN}\nFAILED test_x\n".encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def labelled_issues(hub, count):
    for _ in range(count):
        hub.label(hub.add_issue("mate", "A title", None), "mate")


def test_the_stand_in_refuses_what_the_description_does_not_allow():
    opening = github.description()["paths"]["/repos/{owner}/{repo}/pulls"]["post"]
    repo, good = {"owner": "acme", "repo": "web"}, {"head": "a", "base": "b"}
    github._checked_request(opening, repo, {}, good)
    for body in ({"head": "a"}, good | {"draft": "yes"}, good | {"colour": "red"}):
        with pytest.raises(jsonschema.ValidationError):
            github._checked_request(opening, repo, {}, body)
    schema = {"$ref": "#/components/schemas/pull-request"}
    with pytest.raises(jsonschema.ValidationError):
        github._check(github._filled({"state": "merged"}, schema), schema)


async def test_every_page_is_read_and_an_unchanged_one_costs_nothing(forge, hub):
    hub.page_size = 2
    labelled_issues(hub, 5)
    for _ in range(2):
        assert [issue.number for issue in await forge.labelled("crux")] == [1, 2, 3, 4, 5]
    assert [status for *_, status in hub.requests] == [200] * 3 + [304] * 3


async def test_a_full_page_that_has_not_changed_does_not_hide_the_next(forge, hub):
    labelled_issues(hub, 100)
    await forge.labelled("crux")
    labelled_issues(hub, 1)
    assert len(await forge.labelled("crux")) == 101
    assert [status for *_, status in hub.requests[2:]] == [304, 200]


async def test_the_token_follows_no_link_or_redirect_to_another_host(forge, hub, elsewhere):
    hub.page_size, hub.link_to = 1, elsewhere.url
    labelled_issues(hub, 2)
    assert len(await forge.labelled("crux")) == 2
    hub.interruptions = [(301, {"Location": elsewhere.url}, "Moved")]
    with pytest.raises(Rejected, match="where the token may not go"):
        await forge.repo()
    assert not elsewhere.heard
    hub.interruptions = [(301, {"Location": "/api/v3/repos/acme/web"}, "Renamed")]
    assert (await forge.repo()).default_branch == "main"


@pytest.mark.parametrize(
    ("status", "headers", "message", "seconds"),
    [
        (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1200}, "API rate limit", 1200),
        (403, {"Retry-After": 90}, "You have exceeded a secondary rate limit", 90),
        (429, {}, "You have exceeded a secondary rate limit", 60),
        (502, {}, "Bad gateway", 2),
    ],
)
async def test_nothing_is_sent_until_a_limit_has_passed(
    forge, hub, monkeypatch, status, headers, message, seconds
):
    now = time.time()
    if "X-RateLimit-Reset" in headers:
        headers = headers | {"X-RateLimit-Reset": int(now) + seconds}
    hub.interruptions = [(status, headers, message)]
    with pytest.raises(ForgeDown) as down:
        await forge.repo()
    assert seconds - 30 < down.value.retry_in <= seconds + 1
    monkeypatch.setattr(client.time, "time", lambda: now + seconds / 2)
    with pytest.raises(ForgeDown):
        await forge.comment(1, "Hello")
    assert len(hub.requests) == 1
    monkeypatch.setattr(client.time, "time", lambda: now + seconds + 60)
    assert (await forge.repo()).can_push


def test_a_limit_is_timed_by_the_forges_clock():
    date = {"Date": formatdate(1000, usegmt=True)}
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1100"}
    assert client.pause_asked(403, date | spent, "", now=99_999) == 101
    assert client.pause_asked(503, date | {"Retry-After": formatdate(1030)}, "", now=0) == 30
    assert client.pause_asked(403, date, "Resource not accessible", now=0) is None


async def test_statuses_and_check_runs_reach_the_worker_once(desk, hub, elsewhere):
    await desk.thread({"a": "1\n"})
    head = (await desk.pr())["pull_request"]["head"]
    hub.page_size, hub.log_url = 2, f"{elsewhere.url}/log?signed"
    output = {"title": "Coverage fell", "summary": "by 3%", "text": None}
    hub.statuses[head] = [{"context": "lint", "state": "error", "description": "line too long"}]
    hub.check_runs[head] = [
        {"id": 1, "name": "docs", "conclusion": "skipped"},
        {"id": 2, "name": "slow", "conclusion": None},
        {"id": 3, "name": "cover", "conclusion": "failure", "output": output},
        {"id": 4, "name": "unit", "conclusion": "failure", "app": {"slug": "github-actions"}},
    ]
    await desk.settle(60)
    assert (await desk.show())["pull_request"]["ci"] == "failed"
    told = await desk.work({}, "It is flaky.")
    assert all(words in told for words in ("line too long", "Coverage fell", "FAILED test_x"))
    assert "docs" not in told and "slow" not in told and len(told) < 3000
    assert TOKEN not in told + elsewhere.heard[0]
    await desk.settle(3600)
    assert not desk.jobs and ["It is flaky." in c["body"] for c in hub.comments[1]] == [True]


async def test_a_token_that_may_not_read_check_runs_reads_actions(forge, hub):
    hub.check_runs["abc"] = [{"id": 4, "name": "unit", "conclusion": "failure"}]
    hub.interruptions = [None, (403, {}, "Resource not accessible by personal access token")]
    assert [(job.name, job.state, job.log) for job in await forge.jobs("abc")] == [
        ("unit", "failed", "4")
    ]


async def test_a_revoked_token_is_told_once_and_a_new_one_takes_over(desk, hub, monkeypatch):
    await desk.thread({"a": "1\n"})
    await desk.pr()
    hub.token = "ghp_the0next0token"
    for _ in range(3):
        await desk.settle(60)
    assert ["refuses the token" in push["body"] for push in await desk.office.pushes()] == [True]
    assert "refuses the token" in (await desk.show())["pull_request"]["trouble"]
    assert (await desk.pr())["status"] == "refused"
    monkeypatch.setenv("FORGE_TOKEN", hub.token)
    await desk.settle(60)
    assert (await desk.show())["pull_request"]["trouble"] is None


async def test_gh_gives_the_token_when_no_variable_is_named(desk, tmp_path, monkeypatch):
    desk.configure(forge_token=None)
    gh = tmp_path / "gh"
    gh.write_text(f'#!/bin/sh\n[ "$*" = "auth token --hostname 127.0.0.1" ] && echo {TOKEN}\n')
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    async with connect(desk.state, desk.config, "web") as connection:
        assert await connection.forge.may_write("mate")
        assert not await connection.forge.may_write("coverage[bot]")
