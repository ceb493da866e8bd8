"""Pushes, through the real Apprise to a receiver on loopback."""

import json
import signal
import time
from functools import partial

import anyio
import pytest
from structlog.testing import capture_logs

from cruxd.config import Config, Push, Server
from cruxd.protocol.accounts.operations import AddAccount
from cruxd.protocol.threads.operations import Need, NewThread
from cruxd.server.notifications import sending
from cruxd.server.threads import threads
from cruxd.system.notify import notify, seconds_asked
from tests.support import ntfy
from tests.support.receiver import Receiver
from tests.support.world import until


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def test_only_died_and_needs_push_and_with_no_report_or_secret(world, receiver):
    world.configure(push={"urls": [receiver.url("phone"), receiver.url("url-SECRET")]})
    receiver.refuses = lambda path, push: path != "phone"

    def spawn(title, *lines):
        return world.spawn(*lines, flags=("--title", title))

    cut = """print('{"type":"result","result":"SECRET, cut', end='')"""
    quiet = [spawn("Fine", "report('SECRET')"), spawn("Cut", cut), spawn("Stopped", "hang()")]
    world.running(quiet[2])
    world.crux("cancel", quiet[2], "--note", "enough")
    assert [world.wait(n)["ending"] for n in quiet] == ["reported", "unreadable", "cancelled"]
    world.crux("need", "--item", quiet[0], "--kind", "secret", "Which key?")
    world.crux("answer", quiet[0], "SECRET")
    died = spawn("Broken", "sys.stderr.write('SECRET'); fail('SECRET')")

    until(lambda: len(receiver.got("phone")) >= 2)
    need, death = receiver.got("phone")
    assert (need["title"], need["message"]) == ("#1 Fine", "needs you (secret): Which key?")
    assert death["title"] == f"#{died} Broken" and "died (error)" in death["message"]
    log = until(
        lambda: "push_failed" in (text := (world.state / "daemon.log").read_text()) and text
    )
    assert "SECRET" not in json.dumps(death) + log


def test_a_push_survives_a_kill_and_a_hanging_target_delays_nothing(world, receiver):
    world.configure(push={"urls": [receiver.url(x) for x in ("hangs", "down", "phone")]})
    receiver.refuses = lambda path, push: path == "down"
    for count in (1, 2):
        assert world.wait(world.spawn("sys.exit(1)"))["ending"] == "died"
        until(lambda count=count: len(receiver.got("phone")) == count)
    assert receiver.tried.count("hangs") == 1
    until(lambda: "down" in receiver.tried)
    daemon = world.daemon()
    daemon.send(signal.SIGKILL)
    until(lambda: not daemon.alive())
    receiver.refuses = lambda path, push: False
    restarted = world.start("daemon")
    until(lambda: {push["title"][:2] for push in receiver.got("down")} == {"#1", "#2"})
    assert [push["title"][:2] for push in receiver.got("phone")].count("#1") == 1
    world.crux("daemon", "--stop")
    assert restarted.wait() == 0  # it did not have to be killed


async def alert(office, title, account=1):
    await office.transact(partial(threads.alert, about=title, line="a line"), account)


async def send(office, account=1):
    with office.db.listening() as listener:
        return await sending.send_due(office.hub, account, listener)


def titles(receiver, path):
    return [push["title"] for push in receiver.got(path)]


async def test_each_account_is_pushed_to_its_own_targets_alone(office, receiver):
    office.config = Config(push=Push(urls=[receiver.url("operator")]))
    await office.do(AddAccount(name="second", push_urls=(receiver.url("second"),)))
    await office.do(AddAccount(name="third"))
    for account in (1, 2, 3):
        await alert(office, f"for {account}", account)
    for account in (3, 2, 1):
        await send(office, account)
    assert (titles(receiver, "operator"), titles(receiver, "second")) == (["for 1"], ["for 2"])
    assert [push["due_at"] for push in await office.pushes()] == [None] * 3


async def test_a_refused_push_is_retried_and_holds_up_no_other(office, receiver, monkeypatch):
    monkeypatch.setattr(sending, "_BACKOFF", (0,))
    office.config = Config(push=Push(urls=[receiver.url("picky"), receiver.url("easy")]))
    receiver.refuses = lambda path, push: (
        (path, push["title"]) == ("picky", "first") and not receiver.got(path)
    )
    await alert(office, "first")
    await alert(office, "second")
    await send(office)
    assert titles(receiver, "picky") == ["second", "first"]
    assert titles(receiver, "easy") == ["first", "second"]


async def test_removing_a_dead_target_lets_its_pushes_go(office, receiver, monkeypatch):
    monkeypatch.setattr(sending, "_BACKOFF", (0,))
    office.config = Config(push=Push(urls=[receiver.url("dead")]))
    receiver.refuses = lambda path, push: True
    await alert(office, "never")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send, office)
        while len(receiver.tried) < 2:
            await anyio.sleep(0.01)
        assert (await office.pushes())[0]["due_at"]
        office.config = Config()
    assert (await office.pushes())[0]["due_at"] is None


async def test_real_ntfy_gets_one_push_that_opens_its_thread_beside_a_refused_topic(
    office, tmp_path
):
    with ntfy.running(tmp_path) as server, capture_logs() as logged:
        office.config = Config(
            push=Push(urls=[server.url("phone", "SECRET")]),
            server=Server(public_url="https://crux.example.org/"),
        )
        item = (await office.do(NewThread(project="web", text="Résumé ✓")))["id"]
        await office.do(Need(item=item, kind="decide", question="Which?"))
        await send(office)
        [message] = server.messages()
    assert message["title"] == "#1 Résumé ✓"
    assert message["click"] == "https://crux.example.org/threads/1"
    assert [event["cause"] for event in logged] == ["HTTP 403"] and "SECRET" not in str(logged)


async def test_a_topic_that_is_down_neither_repeats_nor_delays_the_others(office, receiver):
    url = f"ntfy://127.0.0.1:{receiver.server_port}/phone/down?mode=private"
    office.config = Config(push=Push(urls=[url]))
    receiver.refuses = lambda path, push: push["topic"] == "down"
    await alert(office, "first")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send, office)
        await anyio.to_thread.run_sync(until, lambda: len(receiver.tried) >= 3)
        await alert(office, "second")
        await anyio.to_thread.run_sync(until, lambda: "second" in titles(receiver, ""))
        receiver.refuses = lambda path, push: False
    got = sorted((push["topic"], push["title"]) for push in receiver.got(""))
    assert got == [(topic, title) for topic in ("down", "phone") for title in ("first", "second")]


async def test_a_target_that_asks_for_a_pause_gets_it(office, receiver, monkeypatch):
    monkeypatch.setattr(sending, "_BACKOFF", (0,))
    office.config = Config(push=Push(urls=[receiver.url("busy")]))
    times, receiver.refusal = [], (429, {"Retry-After": "1"})
    receiver.refuses = lambda path, push: times.append(time.monotonic()) or len(times) == 1
    await alert(office, "first")
    await alert(office, "second")
    await send(office)
    assert len(times) == 3 and times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("120", 120), ("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("soon", 0), ("", 0), ("9" * 30, 21600)],
)
def test_retry_after_is_read_in_both_forms(header, seconds):
    assert seconds_asked(header, now=100) == seconds


def test_a_failure_names_its_cause_and_not_its_url():
    assert notify(f"json://127.0.0.1:{ntfy.free_port()}/x", "a", "b").causes == ["ConnectionError"]
