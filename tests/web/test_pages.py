import asyncio
import html
import random
import re
from itertools import pairwise
from typing import get_args

import pytest

from cruxd.protocol.messages.routes import Delivery
from cruxd.protocol.runs.operations import Ps, Spawn
from cruxd.protocol.threads.operations import Activity, Done, List, Need, NewThread, Show
from cruxd.protocol.web.operations import Timeline
from cruxd.server.web.pages import actions
from cruxd.server.web.pages.chart import Axis
from tests.support.team import Team
from tests.web import night
from tests.web.visitors import form_of


def part(page, id):
    return re.search(rf'<(section|article) id="{id}".*?</\1>', page, re.DOTALL)[0]


def rows(page):
    return [int(item) for item in re.findall(r'<li id="thread-(\d+)"', page)]


def link(page, label):
    return html.unescape(re.search(rf'<a href="([^"]*)"[^>]*>{label}', page)[1])


@pytest.mark.parametrize("path", ["/", "/threads", "/projects", "/board", "/timeline", "/queue"])
async def test_an_empty_page_says_so(visitor, path):
    assert 'class="empty"' in await visitor.get(path)


async def test_home_is_in_the_order_of_what_the_owner_must_do_with_the_latest_first(
    office, visitor
):
    await night.work(office)
    await office.do(Need(item=8, kind="answer", question="Which blue?", actor="lead-shop"))
    page = await visitor.get("/")
    assert re.findall(r'id="(need-\d|died|open|reported)"', page) == [
        *("need-2", "need-1", "died", "reported", "open")
    ]
    assert rows(part(page, "died")) == [2] and rows(part(page, "reported")) == [4, 3, 1]
    assert "Search as you type" in part(page, "open") and "3 things need you" in page
    assert "$7.07 spent" in page and "<title>(2) Home" in page


async def test_what_is_dealt_with_leaves_home_and_what_is_not_stays_past_the_night(office, visitor):
    host = office.host()
    for ending in ("died", "died", "died", "reported", "reported", "cancelled"):
        await office.do(Spawn(project="web", new="A task."))
        await host.end(*await host.take(), ending)
    await office.do(Done(item=1, drop=True))
    await office.do(Spawn(item=2))
    await visitor.press("/", "done-4", "done")
    office.now += 3 * 86400
    assert rows(await visitor.get("/")) == [3, 5]


async def test_home_owns_up_to_unknown_costs_and_uncommitted_work(office, visitor):
    await office.do(Spawn(project="web", new="A task."))
    host = office.host()
    await host.end(*await host.take(), "died", dirty=True)
    page = await visitor.get("/")
    assert "not counting 1 run of unknown cost" in page and "uncommitted work" in page
    assert "1 run of unknown cost" in await visitor.get("/timeline")


async def test_a_death_is_told_by_its_cause_and_a_report_without_its_marks(office, visitor):
    host = office.host()
    report = "## Done\n\n- It is **fixed** in [the `cart`](https://e.com/x), *at last*.\n"
    for fields in (
        {"ending": "died", "cause": "error", "error": "Prompt is too long"},
        {"report": report},
    ):
        await office.do(Spawn(project="web", new="A task."))
        await host.end(*await host.take(), **fields)
    for path in ("/", "/threads"):
        lines = re.findall(r'<span class="status">(.*?)</span>', await visitor.get(path))
        assert sorted(lines) == ["Done It is fixed in the cart, at last.", "Prompt is too long"]
    assert '<p class="cause">Prompt is too long' in await visitor.get("/threads/1")
    assert rows(await visitor.get("/threads?state=died")) == [1]


async def test_a_search_says_when_only_closed_threads_match(office, visitor):
    await night.work(office)
    assert rows(await visitor.get("/threads?search=debounce")) == [1]
    assert rows(await visitor.get("/threads?search=%233")) == [3]
    await office.do(Done(item=1))
    page = await visitor.get("/threads?search=debounce")
    assert "Only closed threads match" in page
    assert rows(await visitor.get(link(page, "Show the closed"))) == [1]
    assert "closed" not in await visitor.get("/threads?search=nowhere")


async def test_every_screen_says_why_the_queue_is_held_and_until_when(office, visitor):
    await office.do(Spawn(project="web", new="A task."))
    host = office.host()
    await host.end(*await host.take(), "died", cause="quota", resets_at=office.now + 13 * 3600)
    for path in ("/", "/threads", "/threads/1", "/queue", "/timeline", "/board", "/projects"):
        page = await visitor.get(path)
        assert "the usage limit was reached" in page and "21:00 UTC</time>:" in page
    assert not await host.take()
    await visitor.press("/threads/1", f"held-{host.id}", "release")
    assert len(await host.take()) == 1 and "held-" not in await visitor.get("/")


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
        *("done", "died", "queued", "unreadable", "cancelled", "blocked", "running", "idle")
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
    assert "Died (timeout)" in page and 'id="say"' in page
    assert "cruxd spawn" not in page


async def test_a_change_whose_tests_failed_is_nowhere_called_reported(office, visitor):
    team = Team(office)
    item = await team.change("fix")
    await office.do(Spawn(item=item))
    await team.settle()
    team.failing.add(team.commit(item))
    await team.end(item)
    for path in ("/", "/threads", f"/threads/{item}"):
        marks = re.findall(r'class="pill is-(\w+)"', await visitor.get(path))
        assert "failing" in marks and "reported" not in marks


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
    await host.end(
        *await host.take(),
        report="Plain words go on.\n" * 26_000 + "**The end.**",
        denied=["Bash(make)"],
    )
    page = await visitor.get("/threads/1")
    assert len(page) < 60_000 and "Note 44." in page and "Note 0." not in page
    assert "Bash(make)" in part(page, r"post-\d+\" class=\"ending is-reported")
    assert "Note 0." in await visitor.get(link(page, "Earlier posts"))
    assert "The end." in await visitor.get(link(page, "There is more"))


async def test_text_too_deep_to_render_is_shown_as_written(office, visitor):
    await office.do(NewThread(project="web", title="Deep", text=">" * 5000 + " <b>the last word"))
    assert "&lt;b&gt;the last word" in await visitor.get("/threads/1")


async def test_a_double_tap_does_one_thing(office, visitor):
    form = {"key": "once", "do": "spawn", "project": "web", "text": "A task."}
    replies = await asyncio.gather(*(visitor.post("/threads", **form) for _ in range(3)))
    assert {(await reply.json())["location"] for reply in replies} == {"/threads/1"}
    assert len(await office.do(List())) == len(await office.do(Ps())) == 1


async def test_a_form_that_was_edited_before_it_was_sent_again_is_not_lost(office, visitor):
    await office.do(NewThread(project="web", text="A task."))
    for text in ("Yes.", "Yes.", "No, wait."):
        await visitor.post("/threads/1", key="same", do="say", need=0, text=text)
    posts = (await office.do(Show(item=1)))["activities"]
    assert [post["text"] for post in posts if post["message"]] == ["Yes.", "No, wait."]


async def test_a_message_to_a_cli_with_no_hook_is_said_to_wait_for_its_turn(office, visitor):
    await office.do(Spawn(project="web", new="A task.", options={"cli": "codex"}))
    host = office.host()
    host.offer = host.offer.model_copy(update={"clis": ("codex",)})
    assert await host.take()
    reply = await visitor.post("/threads/1", do="say", need=0, text="Use blue.")
    assert "when its turn ends" in (await reply.json())["said"]
    assert set(actions.DELIVERIES) == set(get_args(Delivery))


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
    for n in range(45):  # The ending is then no longer among the posts that are shown.
        await office.do(Activity(item=1, text=f"Note {n}.", actor="lead-web"))
    await visitor.press("/threads/1", "close-1", "drop", text=" ")
    assert "Reopen and send" in await visitor.get("/threads/1")
    await visitor.post("/threads/1", 409, do="say", need=0, text="Once more.")
    await visitor.press("/threads/1", "say-1", "say", text="Once more.")
    [second] = await host.take()
    assert second.resume == host.session(first) and "Once more." in str(second.letters)


async def test_a_stale_screen_cannot_act_on_a_run_or_a_need_that_it_never_showed(office, visitor):
    await office.do(Spawn(project="web", new="A task."))
    host = office.host()
    [first] = await host.take()
    stale = await visitor.get("/threads/1")
    await host.end(first)
    await office.do(Spawn(item=1))
    await office.do(Need(item=1, kind="decide", question="Delete it all?", actor="lead-web"))
    before = await office.do(Show(item=1))
    for form, do in ((f"cancel-{first.run}", "cancel"), ("close-1", "done"), ("say-1", "say")):
        await visitor.post("/threads/1", 409, do=do, text="Yes.", **form_of(stale, form)[1])
    await visitor.post("/threads/1", 404, do="answer", need=7, text="Yes.")
    assert await office.do(Show(item=1)) == before


async def test_closing_unmerged_work_asks_first(office, visitor):
    await night.work(office)
    assert "Its work is not merged" in await visitor.get("/threads/1")
    await visitor.press("/threads/1", "close-1", "done", 409)
    await visitor.press("/threads/1", "close-1", "close-unmerged")
    assert (await office.do(Show(item=1)))["state"] == "done"


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/threads/9", 404),
        ("/threads/1/posts/9", 404),
        ("/threads/" + "9" * 30, 400),
        ("/threads?state=asleep", 400),
        ("/threads?before=-1", 400),
        ("/timeline?hours=0", 400),
        ("/timeline?since=9&until=3", 400),
        ("/timeline?since=nan", 400),
        ("/nowhere", 404),
    ],
)
async def test_a_bad_address_gets_a_page_that_says_why(office, visitor, path, status):
    await office.do(NewThread(project="web", text="A task."))
    page = await visitor.get(path, status)
    assert "That did not work" in page and "Input should" not in page


@pytest.mark.parametrize(
    ("form", "why"),
    [
        ({"text": " "}, "is empty"),
        ({"text": "x" * (1 << 20) + "x"}, "over the limit"),
        ({"project": "a b"}, "not a valid name"),
        ({"do": "spawn", "text": ""}, "The task is empty"),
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
    assert "The tests failed at 9f3a1c0b22de" in page
    assert re.search(r'class="log failing">FAILED test_refund[^\n]*</pre>', page)
    await office.do(Spawn(item=1))
    assert re.findall(r"pill is-(running|queued)", await visitor.get("/board")) == ["queued"]


async def test_the_timeline_has_the_nights_runs_newest_first_by_ending(office, visitor):
    await night.work(office)
    drawn = re.findall(r'<li id="run-\w+" class="is-(\w+)"', await visitor.get("/timeline"))
    assert drawn == ["running", "cancelled", "unreadable", "reported", "died", "reported"]
    assert [run["item"] for run in (await office.do(Timeline(hours=1)))["runs"]] == [3, 4, 5, 7]


async def test_a_timeline_row_names_its_run_and_opens_that_runs_own_post(office, visitor):
    await office.do(NewThread(project="web", text="A task."))
    host = office.host()
    for report in ("The first report.", "The second report."):
        await office.do(Spawn(item=1))
        [job] = await host.take()
        office.now += 60
        await host.end(job, report=report)
        for n in range(45):
            await office.do(Activity(item=1, text=f"Note {n}.", actor="lead-web"))
    page = await visitor.get("/timeline")
    assert re.search(r"#1 · web\s+· <time[^>]*>08:01 UTC", page)
    links = re.findall(r'href="(/threads/1[^#]*)#(post-\d+)"', page)
    for (address, post), report in zip(links, ("second", "first"), strict=True):
        assert f"The {report} report." in part(await visitor.get(address), post)


async def test_the_timeline_zooms_in_on_a_part_of_the_night(office, visitor):
    await night.work(office)
    page = await visitor.get("/timeline")
    first_part = re.search(r'href="([^"]*)" aria-label="Zoom in on part 1 ', page)[1]
    zoomed = await visitor.get(html.unescape(first_part))
    assert re.findall(r'<li id="run-\w+" class="is-(\w+)"', zoomed) == ["died", "reported"]


def test_bars_overlap_only_if_their_runs_did_and_the_night_fills_the_axis():
    chance, spans, now = random.Random(1), [], 3600.0
    for _ in range(200):
        spans.append((now, now := now + chance.choice((1, 20, 300))))
    axis = Axis.fitting(spans, since=0, until=now + 5 * 3600)
    assert (axis.start, axis.end) == (3600, now)
    for (left, width), (following, _) in pairwise(axis.bar(*span) for span in spans):
        assert width > 0 and left + width <= following + 1e-9
    assert Axis.fitting([(-500, None)], since=0, until=1000).bar(-500, 250) == (0, 25)
    assert Axis(0, 1000).ticks() == [300, 600, 900]
    assert 2 <= len(Axis(0, 168 * 3600).ticks()) <= 5
