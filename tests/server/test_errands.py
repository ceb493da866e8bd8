"""Questions to a host: asked once, answered once, and answered in their declared type."""

import pytest

from cruxd.protocol.changes.evidence import Look, Tried, TryGate
from cruxd.protocol.hosts.polling import Reply
from cruxd.server.hosts import errands
from cruxd.server.hub import OPERATOR, Pending
from cruxd.system.errors import Refusal

pytestmark = pytest.mark.anyio

ID = "e" * 12
ASKED = TryGate(item=1, project="web", gate="tests", head="abc")


@pytest.fixture
async def host(office):
    host = office.host()
    await host.poll()
    return host


async def ask(host):
    return await host.office.transact(lambda tx: errands.ask(tx, ID, host.id, ASKED))


async def reply(host, follow_ups=(), **fields):
    handler = errands.reply_handler(follow_ups)
    await host.office.transact(lambda tx: handler(tx, OPERATOR, Reply(errand=ID, **fields)))


async def test_an_errand_is_sent_once_and_only_its_first_answer_counts(host):
    heard = []

    async def follow_up(tx, errand, asked: TryGate, answer):
        heard.append((errand.host, asked, answer))

    assert isinstance(await ask(host), Pending)
    assert isinstance(await ask(host), Pending)
    assert [errand.task for errand in (await host.poll()).errands] == ["try_gate"]
    await reply(host, [follow_up], answer={"failure": "first"})
    await reply(host, [follow_up], answer={"failure": "second"})
    assert heard == [(host.id, ASKED, Tried(failure="first"))]
    assert await ask(host) == Tried(failure="first")


async def test_a_refusal_is_raised_and_asking_again_does_not_repeat_the_work(host):
    await ask(host)
    await reply(host, refusal="No test command.")
    for _ in range(2):
        with pytest.raises(Refusal, match="No test command"):
            await ask(host)
    assert not (await host.poll()).errands


async def test_nothing_is_left_waiting_for_a_host_that_is_unreachable(host):
    host.office.now += 91
    with pytest.raises(Refusal) as refused:
        await ask(host)
    assert refused.value.code == "host_unreachable"
    assert not (await host.poll()).errands


async def test_the_answer_to_one_task_is_not_taken_for_that_of_another(host):
    await ask(host)
    await reply(host, answer={"failure": None})
    with pytest.raises(Refusal, match="another request"):
        await host.office.transact(lambda tx: errands.collect(tx, ID, Look))
