"""Search and the counts of open threads, which are kept beside the threads and must follow them."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from cruxd.protocol.accounts.operations import AddAccount
from cruxd.protocol.runs.operations import Ps, Spawn
from cruxd.protocol.threads.operations import (
    Accept,
    Done,
    List,
    MoveThread,
    Need,
    NewThread,
    Projects,
)
from cruxd.server.threads import search
from cruxd.system.errors import Refusal

pytestmark = pytest.mark.anyio


@pytest.fixture(params=[0, 1000], ids=["from the threads", "from the words"])
def found(office, request, monkeypatch):
    monkeypatch.setattr(search, "_FEW", request.param)

    async def ids(words, **query):
        return [thread["id"] for thread in await office.do(List(search=words, **query))]

    return ids


async def test_words_and_their_starts_match_in_any_script_and_case(office, found):
    texts = (
        "Fix login_page.py",
        "Große Cafe\u0301s",
        "ОШИБКА входа",
        "修复登录页面",
        "로그인을 fix",
    )
    for text in texts:
        await office.do(NewThread(project="web", text=text))
    for words, items in {
        "FIX": [5, 1],
        "page, log": [1],
        "ogin": [],
        "fix café": [],
        "GROSSE café": [2],
        "cafes": [2],
        "ошиб": [3],
        "登录": [4],
        "로그인": [5],
        "%": [],
        '"}': [],
    }.items():
        assert await found(words) == items, words


async def test_a_search_keeps_to_its_filters_and_its_account(office, found):
    other = await office.hub.authenticate((await office.do(AddAccount(name="other")))["token"])
    for project in ("web", "api", "web", "web"):
        await office.do(NewThread(project=project, text="login logs"))
    await office.do(NewThread(project="web", text="login"), other)
    await office.do(Done(item=3))
    assert await found("log") == [4, 2, 1] and await found("log", project="web") == [4, 1]
    assert await found("log", state="all", before=4, limit=2) == [3, 2]


async def test_a_new_title_replaces_the_old_one(office, found):
    await office.do(NewThread(project="web", text="Slow page", title="Slow login"))
    await office.do(Accept(item=1, title="Cache"))
    assert [await found(word) for word in ("slow", "login", "cache")] == [[1], [], [1]]


async def test_only_the_start_of_a_huge_text_is_indexed(office, found):
    text = " ".join(["z" * 5000, *(f"w{number}" for number in range(130_000))])
    await office.do(NewThread(project="web", text=text))
    assert [await found(word) for word in ("z" * 100, "w2000", "w129999")] == [[1], [1], []]


async def test_the_counts_of_open_threads_follow_every_move(office):
    chance, host = random.Random(1), office.host(projects=("web", "api"))
    await host.poll()
    for _ in range(200):
        item, project = chance.randint(1, 8), chance.choice(("web", "api"))
        moves = (
            NewThread(project=project, text="x"),
            Done(item=item, drop=chance.random() < 0.5),
            Accept(item=item, reopen=True),
            Spawn(item=item, reopen=True),
            Need(item=item, kind="decide", question="?", reopen=True),
            MoveThread(item=item, project=project, note="x"),
        )
        with suppress(Refusal):
            await office.do(chance.choice(moves))
        for job in await host.take() if chance.random() < 0.3 else ():
            await host.end(job)
        counted = Counter({row["slug"]: row["open"] for row in await office.do(Projects())})
        assert counted == Counter(row["project"] for row in await office.do(List(limit=1000)))


async def test_one_threads_run_is_explained_as_in_the_whole_list(office):
    for _ in range(3):
        await office.do(Spawn(new="x", project="web"))
    await office.host(max_workers=1).take()
    rows = await office.do(Ps())
    assert "slots" in rows[2]["why"]
    assert [await office.do(Ps(item=item)) for item in (1, 2, 3)] == [[row] for row in rows]
