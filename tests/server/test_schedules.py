"""A schedule fires once for each time that it can, whatever restarts, sleeps or competes."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.protocol.runs.digest import Digest
from cruxd.protocol.runs.operations import Ps, Spawn
from cruxd.protocol.schedules.operations import (
    AddSchedule,
    Attempt,
    PauseSchedule,
    RemoveSchedule,
    RunSchedule,
    Schedules,
)
from cruxd.protocol.threads.operations import List, Need, Show
from cruxd.server.schedules import cron, firing
from cruxd.system.clock_times import parse_moment
from cruxd.system.errors import Refusal
from tests.support.databases import fresh_database
from tests.support.office import opened
from tests.support.repos import commit, make_repo
from tests.support.world import script, until

DAY = 86400


def nightly(**fields):
    usual = {"name": "audit", "cron": "0 2 * * *", "timezone": "Europe/Zurich"}
    return AddSchedule(**usual | {"spawn": Spawn(new="Audit it.", project="web")} | fields)


async def after(office, seconds):
    """Lets time pass, and returns how many threads there then are."""
    office.now += seconds
    await firing.duty(office.hub, 1)
    return len(await office.do(List(state="all")))


def times(expression, zone, start, count):
    at, found = datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp(), []
    for _ in range(count):
        at = cron.next_time(expression, zone, at)
        found.append(datetime.fromtimestamp(at, ZoneInfo(zone)).strftime("%d %H:%M%z"))
    return found


def test_a_time_that_the_clocks_skip_or_repeat_fires_once():
    spring = times("30 2 * * *", "Europe/Zurich", "2027-03-27", 3)
    assert spring == ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]
    assert times("30 2 * * *", "Europe/Zurich", "2027-10-31", 2) == [
        "31 02:30+0200",
        "01 02:30+0100",
    ]
    assert times("30 2 * * *", "Europe/Zurich", "2027-10-31 01:10", 1) == ["01 02:30+0100"]


@given(
    st.sampled_from(["Europe/Zurich", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata"]),
    st.integers(0, 23),
    st.sampled_from(["2027-03-25", "2027-04-01", "2027-09-02", "2027-10-01", "2027-10-28"]),
)
def test_a_daily_time_comes_on_each_day_exactly_once(zone, hour, start):
    days = [found[:2] for found in times(f"15 {hour} * * *", zone, start, 7)]
    assert len(set(days)) == 7


async def test_it_fires_at_its_time_unattended_and_not_while_its_last_run_is_open(office):
    host, due = office.host(), (await office.do(nightly()))["next_at"]
    assert await after(office, due - office.now - 1) == 0
    assert await after(office, 1) == await after(office, 0) == 1
    assert [run["unattended"] for run in await office.sql("SELECT * FROM runs")] == [True]
    assert await after(office, DAY) == 1
    assert "skipped" in (await office.do(Show(item=1)))["activities"][-1]["text"]
    with pytest.raises(Refusal, match="still open"):
        await office.do(RunSchedule(name="audit"))
    await host.end(*await host.take())
    assert await after(office, 60) == 1
    assert await after(office, DAY) == 2


async def test_each_time_starts_every_attempt_and_waits_for_the_slowest(office):
    host = office.host()
    await office.do(nightly(attempts=[Attempt(cli="claude", model=name) for name in "ab"]))
    assert await after(office, DAY) == 2
    quick, slow = await host.take()
    assert (quick.options.model, slow.options.model) == ("a", "b")
    await host.end(quick, diffstat="+1")
    assert await after(office, DAY) == 2
    await host.end(slow)
    await firing.REACTOR.duty(office.hub, 1)
    assert (await office.do(Show(item=2)))["state"] == "done" and await after(office, DAY) == 4


async def test_a_long_sleep_a_restart_and_two_servers_fire_it_once(tmp_path):
    database = fresh_database(tmp_path)
    async with opened(database) as first:
        await first.do(nightly())
    async with opened(database) as first, opened(database, "second") as second:
        woken = first.now + 9 * DAY
        async with anyio.create_task_group() as tasks:
            for office in (first, second) * 3:
                office.now = woken
                tasks.start_soon(firing.duty, office.hub, 1)
        [thread] = await first.do(List())
        assert len((await first.do(Show(item=thread["id"])))["activities"]) == 1


async def test_a_pause_makes_up_nothing_and_a_removal_keeps_the_threads(office):
    await office.do(nightly())
    assert (await office.do(PauseSchedule(name="audit")))["next_at"] is None
    assert await after(office, 3 * DAY) == 0
    await office.do(PauseSchedule(name="audit", paused=False))
    assert await after(office, 0) == 0
    assert (await office.do(RunSchedule(name="audit")))["item"] == 1
    await office.do(RemoveSchedule(name="audit"))
    assert await after(office, 3 * DAY) == 1 and await office.do(Schedules()) == []


@pytest.mark.parametrize(
    ("ending", "need", "state"),
    [
        ({}, False, "done"),
        ({}, True, "blocked"),
        ({"diffstat": "1 file, +1 -0"}, False, "idle"),
        ({"dirty": True}, False, "idle"),
        ({"ending": "died"}, False, "idle"),
    ],
)
async def test_only_a_report_with_no_change_and_no_need_closes_it(office, ending, need, state):
    host = office.host()
    await office.do(nightly())
    await after(office, DAY)
    [run] = await host.take()
    if need:
        await office.do(Need(item=1, kind="decide", question="Which?"))
    await host.end(run, **ending)
    await firing.REACTOR.duty(office.hub, 1)
    assert (await office.do(Show(item=1)))["state"] == state
    if state == "done":
        assert [row["line"] for row in (await office.do(Digest()))["reported"]] == ["Done."]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"cron": "2am"}, "five fields"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 25 * * *"}, "Bad hour"),
        ({"cron": "0 0 30 2 *"}, "day"),
        ({"timezone": "../etc/passwd"}, "no time zone"),
        ({"timezone": "Europe"}, "no time zone"),
        ({"spawn": Spawn(item=1)}, "new thread each time"),
        ({"actor": "lead-web"}, "Only the owner"),
    ],
)
async def test_a_bad_schedule_is_refused_with_its_cause(office, fields, said):
    with pytest.raises(Refusal, match=said):
        await office.do(nightly(**fields))
    assert await office.do(Schedules()) == []


async def test_a_run_with_a_time_waits_for_it_and_holds_up_no_other(office):
    host = office.host()
    await office.do(Spawn(new="Later.", project="web", at=office.now + 3600))
    await office.do(Spawn(new="Now.", project="web"))
    assert [run.item for run in await host.take()] == [2]
    assert "1h 00m" in (await office.do(Ps()))[0]["why"]
    office.now += 3600
    assert [run.item for run in await host.take()] == [1]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("23:00", "2027-03-01 23:00"),
        (" 11 PM", "2027-03-01 23:00"),
        ("12:30am", "2027-03-02 00:30"),
        ("9:05", "2027-03-02 09:05"),
        ("18:00", "2027-03-01 18:00"),
        ("2027-03-04T01:00", "2027-03-04 01:00"),
        *((bad, None) for bad in ("11", "25:00", "13pm", "2020-01-01 10:00", "2027-03-04", "")),
    ],
)
def test_a_time_is_read_as_people_type_it(typed, meant):
    now = datetime(2027, 3, 1, 18, 0, 20).timestamp()
    if meant:
        assert parse_moment(typed, now) == datetime.fromisoformat(meant).timestamp()
    else:
        with pytest.raises(ValueError, match="not a time to come"):
            parse_moment(typed, now)


def test_each_firing_starts_from_the_branch_as_it_then_is_with_its_attachment(world):
    repo = make_repo(world.home / "code")
    (world.home / "rules.txt").write_text("Be kind.")
    task = script("report(' '.join(sorted(os.listdir())) + ' ' + str('rules.txt' in brief))")
    flags = ("--attach", world.home / "rules.txt", "--model", "haiku")
    tokyo = {"TZ": "Asia/Tokyo"}
    added = world.json("schedule", "add", "audit", "@daily", task, *flags, cwd=repo, env=tokyo)
    assert added["timezone"] == "Asia/Tokyo" and added["next_at"] % DAY == 15 * 3600
    for name in ("first", "second"):
        commit(repo, {name: ""})
        item = world.json("schedule", "run", "audit")["item"]
        assert {name, "True"} <= set(world.wait(item)["report"].split())
        until(lambda item=item: world.json("show", item)["state"] == "done")
    assert "paused" in world.crux("schedule", "pause", "audit").stdout
    assert "paused" in world.crux("schedule", "list").stdout
    assert not world.json("schedule", "resume", "audit")["paused"]
    world.crux("schedule", "remove", "audit")
    add = ("schedule", "add", "both", "@daily", "Go.")
    for bad, said in [
        (("--cli", "clod"), "no CLI named clod"),
        (("--try", "claude,clod"), "no CLI named clod"),
        (("--review", "--in-place"), "needs a branch"),
    ]:
        assert said in world.refused(*add, *bad, cwd=repo)
    world.crux("pause"), world.crux(*add, "--try", "claude:opus,codex", cwd=repo)
    world.crux("schedule", "run", "both")
    agents = [(run["cli"], run["model"]) for run in world.json("ps")]
    assert agents == [("claude", "opus"), ("codex", None)]
    world.crux("done", 3), world.crux("done", 4), world.crux("unpause")
    world.crux("spawn", "--new", "Later", "--at", "2100-01-01 09:00", cwd=repo)
    assert "held until" in world.crux("ps").stdout
