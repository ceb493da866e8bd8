"""Search and the counts of open threads, which are kept beside the threads and must follow them."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import pytest

from cruxd.protocol.accounts.operations import AddAccount
from cruxd.protocol.runs.operations import Ps, Spawn
from cruxd.protocol.threads.operations import (
    Accept,
    Activity,
    Done,
    List,
    MoveThread,
    Need,
    NewThread,
    Projects,
)
from cruxd.server.store import sqlite_file
from cruxd.server.threads import search
from cruxd.system.errors import Refusal

pytestmark = pytest.mark.anyio


@pytest.fixture(
    params=[(0, 0), (1000, 1000), (0, 1000)], ids=["from the threads", "from a word", "from three"]
)
def found(office, request, monkeypatch):
    monkeypatch.setattr(search, "_FEW", request.param[0])
    monkeypatch.setattr(search, "_MANY", request.param[1])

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


async def test_a_word_of_a_report_a_post_or_a_status_line_finds_its_thread(office, found):
    host = office.host()
    await office.do(Spawn(project="web", new="Fix the cart."))
    await host.end(*await host.take(), report="Plain words go on.\n" * 26_000 + "A debounce.")
    await office.do(NewThread(project="web", text="Fix the logo."))
    await office.do(Activity(item=2, text="It is a vector now.", status="exporting a vector"))
    for words, items in {"debounce cart": [1], "vector": [2], "export": [2], "fix": [2, 1]}.items():
        assert await found(words) == items, words
    await office.do(Accept(item=2, status="uploading"))
    assert [await found(word) for word in ("export", "vector", "upload")] == [[], [2], [2]]


async def test_a_number_finds_its_thread_first_and_then_those_that_mention_it(office, found):
    for text in ("One.", "Two.", "This follows #2."):
        await office.do(NewThread(project="web", text=text))
    assert await found("2") == [2, 3] and await found("#2") == [2]
    assert await found("2", before=3) == await found("9" * 30) == []
    await office.do(Done(item=1))
    assert await found("1") == [] and await found("1", state="all") == [1]


async def test_what_died_is_listed_until_it_runs_again(office):
    host = office.host()
    for ending in ("died", "reported", "died", "died"):
        await office.do(Spawn(project="web", new="A task."))
        await host.end(*await host.take(), ending)
    await office.do(Spawn(item=3))
    assert [row["id"] for row in await office.do(List(state="died"))] == [4, 1]


def test_the_posts_of_a_released_store_are_found_once_it_is_migrated(world):
    world.state.mkdir(0o700, parents=True)
    path = world.state / "released.db"
    sqlite_file.migrate(path, sqlite_file.SCRIPTS[:6])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO accounts VALUES (1, 'default', 240, FALSE, FALSE, '[]')")
        for item in range(1, 61):
            db.execute(
                "INSERT INTO items (account, project, state, status, line, filed, created_at, "
                "updated_at, text) VALUES (1, 'web', 'done', ?, 'x', FALSE, 0, 0, 'x')",
                [f"status{item}x"],
            )
            db.executemany(
                "INSERT INTO events (account, project, item, topic, type, actor, at, text) "
                "VALUES (1, 'web', ?, 'activities', 'note', 'user', 0, ?)",
                [(item, f"post{item}x{n}x") for n in range(45)],
            )
    world.configure(server={"database": path})
    for words in ("post60x44x post60x0x post60x20x", "status60x"):
        assert [row["id"] for row in world.json("list", "--state=all", "--search", words)] == [60]
    assert "Only closed threads match" in world.crux("list", "--search", "post7x7x").stderr
    assert world.crux("list", "--search", "nowhere").stderr == ""


async def test_a_later_page_of_a_search_for_a_number_is_full(office):
    for _ in range(5):
        await office.do(NewThread(project="web", text="See #3."))
    assert [row["id"] for row in await office.do(List(search="3", before=4, limit=2))] == [2, 1]
