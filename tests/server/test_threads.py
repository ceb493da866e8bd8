"""The thread verbs and their states, and what each role's token may do."""

from itertools import product
from typing import get_args

import pytest

from cruxd.protocol.runs.operations import Await, CancelRun, Spawn
from cruxd.protocol.threads import operations as verbs
from cruxd.protocol.threads.operations import (
    Accept,
    Activity,
    Answer,
    Done,
    List,
    MoveThread,
    Need,
    NewThread,
    Show,
)
from cruxd.server.features import HANDLERS
from cruxd.server.hub import Caller
from cruxd.server.threads import states
from cruxd.system.errors import Refusal

LEAD = Caller(1, "lead", "lead-web", "web")


@pytest.fixture
async def item(office):
    return (await office.do(NewThread(project="web", text="Fix the login")))["id"]


@pytest.fixture
async def working(office, item):
    """A host, the run that it has started, and that run's own caller."""
    await office.do(Spawn(item=item))
    host = office.host()
    [job] = await host.take()
    return host, job, await office.hub.authenticate(job.token)


async def row(office, item):
    thread = await office.do(Show(item=item))
    return thread["state"], thread["status"]


async def types(office, item):
    return [activity["type"] for activity in (await office.do(Show(item=item)))["activities"]]


def test_only_reopening_leaves_a_closed_state_and_resting_never_looks_busy():
    flags = [True, False]
    cases = product(get_args(verbs.State), get_args(states.Move), flags, flags, flags)
    for state, move, needs, filed, run in cases:
        after = states.after(state, move, needs=needs, filed=filed, run=run)
        if state in states.CLOSED and move != "reopen":
            assert after in (None, *states.CLOSED)
        elif move == "rest":
            assert after == ("blocked" if needs else "acknowledged" if filed else "idle")


async def test_the_status_line_is_true_from_queue_to_ending(office, item):
    host = office.host()
    await office.do(Spawn(item=item))
    assert await row(office, item) == ("working", "queued")
    [job] = await host.take()
    assert await row(office, item) == ("working", "worker running")
    worker = await office.hub.authenticate(job.token)
    await office.do(Activity(text="Halfway", status="testing"), worker)
    assert await row(office, item) == ("working", "testing")
    await host.end(job)
    assert await row(office, item) == ("idle", "worker reported")


async def test_a_thread_that_a_lead_filed_rests_as_acknowledged(office):
    item = (await office.do(Spawn(new="Follow up"), LEAD))["item"]
    await office.do(CancelRun(item=item, note="no"), LEAD)
    assert (await row(office, item))[0] == "acknowledged"


async def test_a_closed_thread_refuses_work_and_names_both_ways_on(office, item):
    await office.do(Done(item=item, status="shipped"))
    for op in (Accept(item=item), Spawn(item=item), Need(item=item, kind="decide", question="?")):
        with pytest.raises(Refusal, match=r"follow-up.*--reopen"):
            await office.do(op)
    assert await row(office, item) == ("done", "shipped")
    await office.do(Accept(item=item, reopen=True))
    assert await row(office, item) == ("working", "accepted")
    assert await types(office, item) == ["done", "reopened", "accepted"]


async def test_a_late_worker_changes_nothing_on_a_closed_threads_row(office, item, working):
    host, job, worker = working
    await office.do(Done(item=item, drop=True))
    await office.do(Activity(text="Still here", status="testing"), worker)
    await host.end(job)
    assert await row(office, item) == ("dropped", "dropped")


async def test_an_answer_resumes_the_asker_once_its_run_has_ended(office, item, working):
    host, job, worker = working
    await office.do(Need(item=item, kind="decide", question="Red or blue?"), worker)
    assert (await row(office, item))[0] == "blocked"
    await office.do(Answer(item=item, text="Blue."))
    assert (await row(office, item))[0] == "working" and not await host.take()
    await host.end(job)
    [again] = await host.take()
    assert again.resume == host.session(job) and [x.text for x in again.letters] == ["Blue."]
    assert (await office.do(Await(item=item, run=job.run)))["ending"] == "reported"


async def test_a_run_that_ends_with_a_need_open_leaves_the_thread_blocked(office, item, working):
    host, job, worker = working
    await office.do(Need(item=item, kind="desk", question="Plug it in?"), worker)
    await host.end(job)
    assert (await office.do(Await(item=item)))["blocked"]
    await office.do(Answer(item=item, text="No.", resume=False))
    assert await row(office, item) == ("idle", "answered") and not await host.take()


async def test_a_secret_is_acknowledged_and_stored_nowhere(office, item, working):
    host, job, worker = working
    await office.do(Need(item=item, kind="secret", question="The deploy key?"), worker)
    await host.end(job)
    await office.do(Answer(item=item, text="hunter2"), key="once")
    assert len(await host.take()) == 1
    for table in ("events", "needs", "runs", "items", "pushes", "replays"):
        rows = await office.sql(f"SELECT * FROM {table}")
        assert rows and "hunter2" not in str(rows)


async def test_an_answer_never_guesses_between_two_needs(office, item):
    await office.do(Need(item=item, kind="decide", question="Ship?"))
    second = await office.do(Need(item=item, kind="decide", question="Delete the data?"))
    with pytest.raises(Refusal, match="--need"):
        await office.do(Answer(item=item, text="Yes"))
    await office.do(Answer(item=item, text="No", need=second["need"]))
    assert [need["question"] for need in await office.do(verbs.Needs())] == ["Ship?"]


async def test_routing_moves_a_thread_to_a_known_project_only(office, item):
    with pytest.raises(Refusal, match="There are: web"):
        await office.do(MoveThread(item=item, project="api", note="misfiled"))
    await office.do(NewThread(project="api", text="Another"))
    await office.do(MoveThread(item=item, project="api", note="misfiled"), LEAD)
    events = (await office.do(verbs.Tail(project="api", after=0)))["events"]
    assert (events[-1]["type"], events[-1]["item"]) == ("routed", item)
    assert (await row(office, item))[0] == "acknowledged"


async def test_lists_filter_search_and_page(office):
    for text in ("100% of logins fail", "Café menu", "login_page is slow", "1000 rows"):
        await office.do(NewThread(project="web", text=text))
    await office.do(Done(item=4))

    async def ids(**query):
        return [thread["id"] for thread in await office.do(List(**query))]

    assert await ids() == [3, 2, 1] and await ids(state="done") == [4]
    assert await ids(limit=1, before=3) == [2] and await ids(project="api") == []
    assert await ids(search="LOGIN") == [3, 1] and await ids(search="café") == [2]
    assert await ids(search="' OR 1=1 --") == []


async def test_a_repeated_write_happens_once(office):
    op = Spawn(new="Once", project="web")
    assert await office.do(op, key="k") == await office.do(op, key="k")
    assert len(await office.do(List())) == 1


async def test_a_repeated_outcome_is_one_note_and_one_push(office, item, working):
    host, job, _ = working
    await host.end(job, "died")
    await host.end(job, "reported")
    assert await types(office, item) == ["spawned", "died"] and len(await office.pushes()) == 1


async def test_a_worker_posts_as_itself_on_its_own_thread_only(office, item, working):
    host, job, worker = working
    other = (await office.do(NewThread(project="web", text="Another")))["id"]
    await office.do(Activity(text="I am the lead", actor="lead-web"), worker)
    assert (await office.do(Show(item=item)))["activities"][-1]["actor"] == "worker-1"
    for op in (
        Activity(item=other, text="x"),
        Need(item=other, kind="decide", question="x"),
        Show(item=other),
        Done(item=item),
        Spawn(new="x", project="web"),
        Activity(text="Forged", type="reported"),
    ):
        with pytest.raises(Refusal):
            await office.do(op, worker)
    await host.end(job)
    with pytest.raises(Refusal, match="has ended"):
        await office.hub.authenticate(job.token)


def test_a_workers_token_can_only_post_ask_and_read():
    allowed = {op.__name__ for op in HANDLERS if "worker" in op.roles}
    reading = {"Show", "Diff", "ShowChange", "WhoAmI", "Gather"}
    assert allowed - reading == {"Activity", "Need", "CheckTasks"}


async def test_a_lead_stays_in_its_project(office):
    item = (await office.do(NewThread(project="api", text="Not yours")))["id"]
    assert await office.do(List(project="api"), LEAD) == []
    for op in (Done(item=item), Spawn(item=item), Show(item=item)):
        with pytest.raises(Refusal, match="you lead web"):
            await office.do(op, LEAD)


async def test_a_title_is_one_line_with_no_escape_codes(office):
    title = "\x1b[31mRed\x1b]0;x\x07\nline"
    thread = await office.do(NewThread(project="web", text="a\0\ud83d", title=title))
    assert thread["title"] == "Red line"
    assert (await office.do(Show(item=thread["id"])))["text"] == "a\ufffd"
