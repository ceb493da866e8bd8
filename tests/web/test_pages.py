import asyncio
import html
import re

import pytest

from cruxd.protocol.runs.operations import Ps, Spawn
from cruxd.protocol.threads.operations import Activity, Done, List, Need, NewThread, Show
from cruxd.protocol.web.operations import Timeline
from cruxd.server.web.pages.chart import Axis
from tests.support.team import Team
from tests.web import night


def part(page, id):
    return re.search(rf'<(section|article) id="{id}".*?</\1>', page, re.DOTALL)[0]


def rows(page):
    return [int(item) for item in re.findall(r'<li id="thread-(\d+)"', page)]


def link(page, label):
    return html.unescape(re.search(rf'<a href="([^"]*)"[^>]*>{label}', page)[1])


@pytest.mark.parametrize("path", ["/", "/threads", "/projects", "/board", "/timeline"])
async def test_an_empty_page_says_so(visitor, path):
    assert 'class="empty"' in await visitor.get(path)


async def test_home_has_needs_then_deaths_then_live_runs_then_reports(office, visitor):
    await night.work(office)
    page = await visitor.get("/")
    assert re.findall(r'id="(need-1|died|open|reported)"', page) == [
        *("need-1", "died", "open", "reported")
    ]
    assert rows(part(page, "died")) == [2] and rows(part(page, "reported")) == [3, 1]
    assert rows(part(page, "unreadable")) == [4]
    assert "Search as you type" in part(page, "open")
    assert "$7.07 spent" in page and "<title>(1) Home" in page


async def test_threads_are_filtered_searched_and_paged(office, visitor):
    for n in range(1, 121):
        await office.do(NewThread(project="web" if n % 2 else "api", text=f"R&D task {n}."))
    await office.do(Done(item=119))
    first = await visitor.get("/threads?project=web&state=all&search=r%26d")
    second = await visitor.get(link(first, "Older"))
    assert rows(first) + rows(second) == list(range(119, 0, -2)) and "Older" not in second
    assert rows(await visitor.get("/threads?search=task+57.&project=")) == [57]
    assert rows(await visitor.get("/threads?state=done")) == [119]


async def test_a_resting_threads_row_says_how_its_last_run_ended(office, visitor):
    await night.work(office)
    await office.do(Done(item=1))
    await office.do(Spawn(item=3))
    assert re.findall(r'class="pill is-(\w+)"', await visitor.get("/threads?state=all"))[::-1] == [
        *("done", "died", "working", "unreadable", "cancelled", "blocked", "working", "idle")
    ]


async def test_a_run_on_a_silent_host_is_not_counted_as_running(office, visitor):
    await night.work(office)
    office.now += 3600
    home = await visitor.get("/")
    assert "1 unreachable" in home and "1 running" not in home
    assert "cruxd cancel 7 --abandon" in await visitor.get("/threads/7")


async def test_an_agents_death_offers_no_resume_that_would_be_refused(office, visitor):
    team = Team(office)
    await team.grant("nudge", "spawn")
    await team.agent("ann")
    item = await team.change("fix")
    await team.settle()
    await team.end(item, "died", cause="timeout")
    page = await visitor.get(f"/threads/{item}")
    assert "Died (timeout)" in page and 'id="do-spawn"' in page
    assert "cruxd spawn" not in page and 'id="do-resume"' not in page


async def test_each_ending_is_named_and_has_its_resume_command(office, visitor):
    await night.work(office)
    for item, ending in {1: "reported", 2: "died", 4: "unreadable", 5: "cancelled"}.items():
        page = await visitor.get(f"/threads/{item}")
        assert re.findall(r'class="ending is-(\w+)"', page) == [ending]
        assert f'#i-{ending}"/></svg>{ending.capitalize()}</h2>' in page
        assert page.count("claude --resume session-") == 1


async def test_a_long_thread_is_paged_and_a_long_report_is_a_link_away(office, visitor):
    await office.do(Spawn(project="web", new="The task."))
    for n in range(45):
        await office.do(Activity(item=1, text=f"Note {n}."))
    host = office.host()
    await host.end(*await host.take(), report="Plain words go on.\n" * 26_000 + "**The end.**")
    page = await visitor.get("/threads/1")
    assert len(page) < 60_000 and "Note 44." in page and "Note 0." not in page
    assert "Note 0." in await visitor.get(link(page, "Earlier posts"))
    assert "The end." in await visitor.get(link(page, "There is more"))


async def test_text_too_deep_to_render_is_shown_as_written(office, visitor):
    await office.do(NewThread(project="web", title="Deep", text=">" * 5000 + " <b>the last word"))
    assert "&lt;b&gt;the last word" in await visitor.get("/threads/1")


async def test_a_double_tap_does_one_thing(office, visitor):
    form = {"key": "once", "do": "spawn", "project": "web", "text": "A task."}
    replies = await asyncio.gather(*(visitor.post("/threads", **form) for _ in range(3)))
    assert {reply.headers["Location"] for reply in replies} == {"/threads/1"}
    assert len(await office.do(List())) == len(await office.do(Ps())) == 1


async def test_a_form_that_was_edited_before_it_was_sent_again_is_not_lost(office, visitor):
    await office.do(NewThread(project="web", text="A task."))
    for text in ("Yes.", "Yes.", "No, wait."):
        await visitor.post("/threads/1", key="same", do="reply", text=text)
    said = [activity["text"] for activity in (await office.do(Show(item=1)))["activities"]]
    assert said == ["Yes.", "No, wait."]


async def test_a_secret_need_offers_only_an_acknowledgement(office, visitor):
    await office.do(NewThread(project="web", text="A task."))
    await office.do(Need(item=1, kind="secret", question="Put the key in .env.", actor="lead-web"))
    for path in ("/", "/threads/1"):
        box = part(await visitor.get(path), "need-1")
        assert re.findall(r'<(?:textarea|input(?! type="hidden")|button)', box) == ["<button"]
    await visitor.post("/threads/1", do="acknowledge", need=1, text="hunter2")
    shown = await office.do(Show(item=1))
    assert not shown["needs"] and "hunter2" not in str(shown)


async def test_a_thread_is_closed_and_reopened_with_its_conversation(office, visitor):
    await office.do(Spawn(project="web", new="A task."))
    host = office.host()
    [first] = await host.take()
    await host.end(first)
    await visitor.post("/threads/1", do="drop", text=" ")
    assert "Reopen and resume" in await visitor.get("/threads/1")
    await visitor.post("/threads/1", 409, do="resume", text="Once more.")
    await visitor.post("/threads/1", do="resume", text="Once more.", reopen="yes")
    [second] = await host.take()
    assert second.resume == host.session(first) and "Once more." in second.brief


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/threads/9", 404),
        ("/threads/1/posts/9", 404),
        ("/threads/" + "9" * 30, 400),
        ("/threads?state=asleep", 400),
        ("/threads?before=-1", 400),
        ("/timeline?hours=0", 400),
        ("/nowhere", 404),
    ],
)
async def test_a_bad_address_gets_a_page_that_says_why(office, visitor, path, status):
    await office.do(NewThread(project="web", text="A task."))
    assert "That did not work" in await visitor.get(path, status)


@pytest.mark.parametrize(
    ("form", "why"),
    [
        ({"text": " "}, "is empty"),
        ({"text": "x" * (1 << 20) + "x"}, "over the limit"),
        ({"project": "a b"}, "not a valid name"),
        ({"do": "cancel"}, "nothing to do"),
        ({"key": ""}, "no key"),
    ],
)
async def test_a_bad_form_is_refused_with_its_reason(office, visitor, form, why):
    form = {"do": "push", "project": "web", "text": "A task."} | form
    reply = await visitor.post("/threads", 400, {"Accept": "application/json"}, **form)
    assert why in (await reply.json())["error"] and await office.do(List()) == []


async def test_projects_show_their_leads_and_hosts(office, visitor):
    await night.work(office)
    page = await visitor.get("/projects")
    assert "5 open threads · on laptop" in page and "no lead" in page and ">ready<" in page
    office.now += 3600
    assert ">unreachable<" in await visitor.get("/projects")


async def test_the_board_has_changes_by_gate_with_their_evidence(office, visitor):
    await night.changes(office)
    page = await visitor.get("/board")
    assert "gift-cards" in part(page, "gate-worktree") and "builder" in part(page, "roster")
    assert "<p>Refund to the original card.</p>" in page
    for shown in ("refunds", "implement: passed", "tests: failed", "expected &lt;Money 12.00&gt;"):
        assert shown in part(page, "gate-tests")


async def test_the_timeline_has_the_nights_runs_newest_first_by_ending(office, visitor):
    await night.work(office)
    drawn = re.findall(r'<li id="run-\w+" class="is-(\w+)"', await visitor.get("/timeline"))
    assert drawn == ["running", "cancelled", "unreadable", "reported", "died", "reported"]
    assert [run["item"] for run in (await office.do(Timeline(hours=1)))["runs"]] == [3, 4, 5, 7]


def test_a_bar_stays_on_the_axis_and_can_be_seen():
    axis = Axis.fitting([-500, 900], since=0, until=1000)
    assert axis.bar(-500, 250) == (0, 25) and axis.bar(900, None) == (90, 10)
    assert axis.bar(1000, 1000) == (98.8, 1.2)
    assert axis.ticks() == [300, 600, 900]
    assert 2 <= len(Axis(0, 168 * 3600).ticks()) <= 5
