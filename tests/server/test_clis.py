"""Each CLI's own gate, the fallback, the reserve, and what counts against a cap."""

import json
import sqlite3
from contextlib import closing

from cruxd.contract.result import Window
from cruxd.protocol.hosts.operations import Hosts, Pause
from cruxd.protocol.messages.operations import Say
from cruxd.protocol.runs.digest import Digest
from cruxd.protocol.runs.operations import Options, Ps, Spawn
from cruxd.protocol.threads.operations import Show
from cruxd.server.store import sqlite_file
from tests.support.office import opened


def host_with(office, *order, **limits):
    host = office.host(**limits)
    clis = {"clis": ("claude", "codex", "gemini"), "orders": {"web": order}}
    host.offer = host.offer.model_copy(update=clis)
    return host


async def spawn(office, actor=None, **options):
    asked = Spawn(new="Fix it.", project="web", actor=actor, options=Options(**options))
    return (await office.do(asked))["item"]


async def whys(office):
    return [run["why"] for run in await office.do(Ps()) if run["why"]]


async def test_one_clis_limit_holds_no_other_and_nothing_moves_unless_configured(office):
    host = host_with(office, "claude")
    await spawn(office)
    [job] = await host.take()
    await host.end(job, "died", cause="quota", resets_at=office.now + 3600)
    await spawn(office)
    other = await spawn(office, cli="codex")
    await spawn(office, cli="nonesuch")
    assert [(job.item, job.cli) for job in await host.take()] == [(other, "codex")]
    assert ["usage limit" in why for why in await whys(office)] == [True, True, False]
    assert "no CLI named nonesuch" in (await whys(office))[-1]


async def test_a_fallback_takes_the_night_over_with_one_push_and_hands_it_back(office):
    host = host_with(office, "claude", "codex", max_workers=2)
    items = [await spawn(office, model="opus") for _ in range(10)]
    insisted = await spawn(office, cli="claude")
    for job in await host.take():
        await host.end(job, "died", cause="quota", report="Halfway.", resets_at=office.now + 3600)
    done = {}
    while jobs := await host.take():
        for job in jobs:
            done[job.item] = job
            await host.end(job)
    assert sorted(done) == items
    assert {(job.cli, job.resume, job.options.model) for job in done.values()} == {
        ("codex", None, None)
    }
    assert "Fix it." in done[1].brief and "Halfway." in done[1].brief
    posts = [post["text"] for post in (await office.do(Show(item=1)))["activities"]]
    assert any("Handed over from claude to codex" in text for text in posts)
    [push] = await office.pushes()
    assert "goes on with codex" in push["body"]

    office.now += 3601
    await office.do(Spawn(item=1, resume=True))
    trial, going_on = await host.take()
    assert (trial.item, trial.cli) == (insisted, "claude")
    assert (going_on.cli, going_on.resume) == ("codex", host.session(done[1]))
    await host.end(trial)
    await spawn(office)
    assert [job.cli for job in await host.take()] == ["claude"]


async def test_a_lost_login_is_handed_over_too_and_a_conversation_at_rest_waits(office):
    host = host_with(office, "claude", "codex")
    await spawn(office)
    await spawn(office)
    rested, broken = await host.take()
    await host.end(rested)
    await host.end(broken, "died", cause="auth")
    await office.do(Spawn(item=rested.item, resume=True))
    assert [(job.item, job.cli) for job in await host.take()] == [(broken.item, "codex")]
    assert "claude is not logged in" in (await whys(office))[0]


async def test_an_agent_that_lacks_the_conversation_is_told_what_has_been_said(office):
    host = host_with(office, "claude")
    item = await spawn(office)
    await host.end(*await host.take(), report="It is the cache.")
    await office.do(Spawn(item=item, options=Options(cli="codex")))
    [job] = await host.take()
    assert (job.cli, job.resume) == ("codex", None) and "It is the cache." in job.brief

    item = await spawn(office, cli="gemini")
    await host.end(*await host.take(), report="It is the lock.", session_id=None)
    await office.do(Say(item=item, text="Go on."))
    [job] = await host.take()
    assert (job.cli, job.resume) == ("gemini", None) and "It is the lock." in job.brief


async def test_the_reserve_holds_starts_until_the_window_resets_or_the_owner_lifts_it(office):
    host = host_with(office, "claude", reserve=0.3)

    async def end_at(job, used, reset):
        await host.end(job, windows=(Window("five_hour", used, reset),))

    for _ in range(3):
        await spawn(office)
    first, second, third = await host.take()
    reset = office.now + 600
    await end_at(first, 0.69, reset)
    assert (await office.do(Hosts()))[0]["holds"] == []
    await end_at(second, 0.7, reset)
    await end_at(third, 0.5, reset)  # This reading is older, though it comes later.
    await spawn(office)
    assert not await host.take() and "70% of claude's five-hour" in (await whys(office))[0]
    assert [w["used"] for w in (await office.do(Digest()))["windows"]] == [0.7]
    assert [w["used"] for w in (await office.do(Ps()))[0]["windows"]] == [0.7]

    office.now = reset
    [job] = await host.take()
    await end_at(job, 0.9, reset + 600)
    await office.do(Pause(paused=False))
    await spawn(office)
    [job] = await host.take()
    await end_at(job, 0.95, reset + 600)
    await spawn(office)
    assert await host.take() and not await office.pushes()


async def test_an_unknown_price_is_shown_as_unknown_and_still_counts_against_the_cap(office):
    host = host_with(office, "codex", unattended_usd_per_day=1, max_workers=1)
    for _ in range(3):
        await spawn(office, actor="lead-web")
    await host.end(*await host.take(), assumed_usd=0.6)
    assert (await office.do(Digest()))["summary"].endswith("; cost unknown.")
    await host.end(*await host.take(), cost_usd=0.5, estimated=True)
    assert not await host.take()
    page = await office.do(Digest())
    assert page["summary"].endswith("; at least $0.50 spent.")
    assert (page["spend"]["estimated_usd"], page["spend"]["unpriced"]) == (0.5, 1)


async def test_the_gate_that_the_first_release_stored_becomes_claudes(tmp_path):
    path, now = tmp_path / "crux.db", 1_800_000_000
    gate = {"paused": True, "incident": "quota", "trial": "r", "trials": 2, "starts": [now - 5]}
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("\n".join([*sqlite_file.SCRIPTS[:6], "PRAGMA user_version = 6;"]))
        db.execute("INSERT INTO accounts VALUES (1, 'default', 90, 0, 0, '[]')")
        row = (b"laptop".hex(), now, json.dumps(gate))
        db.execute("INSERT INTO hosts VALUES (1, ?, 'laptop', 0, ?, ?, NULL)", row)
    async with opened(str(path)) as office:
        await office.host().poll()
        paused, limit = (await office.do(Hosts()))[0]["holds"]
    assert (paused["cli"], limit["cli"], limit["until"]) == (None, "claude", now + 595)
    assert "paused" in paused["reason"] and "a trial run is on" in limit["reason"]
