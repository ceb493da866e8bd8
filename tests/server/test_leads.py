"""Leads on the server, where the clock can be moved."""

import pytest

from cruxd.protocol.leads.operations import StartLead, StopLead
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Activity, MoveThread, NewThread, Projects, Tail
from cruxd.server.hub import Caller
from cruxd.server.leads import members
from cruxd.server.threads import thread_limits
from cruxd.system.errors import Refusal

pytestmark = pytest.mark.anyio


def lead_of(project):
    return Caller(1, "lead", f"lead-{project}", project)


async def led(office, **host):
    host = office.host(**host)
    await host.poll()
    await office.do(StartLead(project="web", host=host.id))
    return host


async def wake(office, host):
    await office.transact(members.wake)
    return await host.take()


async def state(office):
    return (await office.do(Projects()))[0]["lead"]


async def test_a_lead_is_down_after_three_failures_with_one_push_until_it_is_revived(office):
    host = await led(office)
    await office.do(NewThread(project="web", text="Not to be lost."))
    for pause in (5, 30, 0):
        [turn] = await wake(office, host)
        await host.end(turn, "died")
        assert not await wake(office, host)
        office.now += pause
    assert await state(office) == "down" and len(await office.pushes()) == 1
    await office.do(StartLead(project="web", host=host.id))
    [turn] = await wake(office, host)
    assert "Not to be lost." in turn.brief and await state(office) == "busy"


async def test_another_host_takes_a_lead_over_only_when_its_own_is_unreachable(office):
    first = await led(office)
    await office.do(NewThread(project="web", text="Not to be lost."))
    await wake(office, first)
    with pytest.raises(Refusal, match="already up"):
        await led(office, name="desk")
    office.now += 100
    assert await state(office) == "unreachable"
    second = await led(office, name="desk")
    await office.do(StopLead(project="web", host=first.id))
    [turn] = await wake(office, second)
    assert "Not to be lost." in turn.brief and turn.resume is None


async def test_a_lead_that_was_long_away_hears_of_open_threads_and_not_their_history(office):
    host = await led(office)
    await office.do(StopLead(project="web", host=host.id))
    await office.do(NewThread(project="web", text="Still open."))
    for _ in range(200):
        await office.do(Activity(item=1, text="Chatter."))
    await office.do(StartLead(project="web", host=host.id))
    [turn] = await wake(office, host)
    assert "Still open." in turn.brief and "Chatter." not in turn.brief


async def test_a_lead_cannot_open_new_threads_for_ever(office):
    again = Spawn(new="Once more.")
    for _ in range(thread_limits.UNHEARD):
        await office.do(again, lead_of("web"))
    for op in (again, NewThread(project="web", text="Or this way.")):
        with pytest.raises(Refusal, match="since a human last spoke"):
            await office.do(op, lead_of("web"))
    await office.do(Activity(item=1, text="Go on."))
    assert (await office.do(again, lead_of("web")))["item"] == thread_limits.UNHEARD + 1


async def test_two_leads_cannot_pass_a_thread_back_and_forth_for_ever(office):
    await office.do(NewThread(project="web", text="Whose?"))
    await office.do(NewThread(project="api", text="Another."))
    with pytest.raises(Refusal, match="since a human last spoke"):
        for here, there in [("web", "api"), ("api", "web")] * (thread_limits.UNHEARD + 1):
            await office.do(MoveThread(item=1, project=there, note="Yours."), lead_of(here))


async def test_a_tails_cursor_passes_the_events_that_it_filters_out(office):
    await office.do(NewThread(project="web", text="Not a decision."))
    reply = await office.do(Tail(project="web", topics=("decisions",), after=0))
    assert reply == {"events": [], "cursor": 1}
