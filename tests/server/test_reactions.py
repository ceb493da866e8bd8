"""Features react to endings after they commit, and so cannot hold an outcome up."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from cruxd.protocol.branches.merging import Merge
from cruxd.protocol.changes.operations import ReviewChange
from cruxd.protocol.runs.operations import Spawn
from cruxd.server.changes import changes, turns
from cruxd.server.reactions.reactions import Reactor
from cruxd.server.store import sqlite_file
from cruxd.system.errors import Refusal
from tests.support.databases import fresh_database
from tests.support.office import opened
from tests.support.team import Team

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def default_gates(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


async def in_first_turn(office):
    team = Team(office)
    await team.grant("spawn")
    await team.agent("ann")
    item = await team.change("fix")
    await team.settle()
    return team, item


async def turns_counted(team):
    return (await team.board())["claims"][0]["turns"]


async def test_a_fault_in_the_coordinator_blocks_no_outcome(office, monkeypatch):
    team, item = await in_first_turn(office)

    async def broken(*_):
        raise RuntimeError("a bug")

    with monkeypatch.context() as patch:
        patch.setattr(changes, "touch", broken)
        await team.end(item)
        await team.settle(after=86400)
        assert await office.sql("SELECT ending FROM runs") == [{"ending": "reported"}]
        assert await office.sql("SELECT item FROM events WHERE type = 'reported'") == [
            {"item": item}
        ]
        # No rule has acted on the change: the agent has had its assignment, and no nudge.
        assert (await turns_counted(team), len(await team.texts("ann"))) == (0, 1)

    await team.settle()
    assert (await turns_counted(team), len(await team.texts("ann"))) == (1, 2)


async def test_an_ending_outlives_its_server_and_is_reacted_to_once(tmp_path):
    location = fresh_database(tmp_path)
    async with opened(location) as office:
        team, item = await in_first_turn(office)
        await team.host.end(team.jobs[item])
        assert await turns_counted(team) == 0
    async with opened(location, "second") as one, opened(location, "third") as other:
        await asyncio.gather(*(turns.REACTOR.duty(each.hub, 1) for each in (one, other, one)))
        assert await turns_counted(Team(one)) == 1


@pytest.mark.parametrize("by_merge", [False, True])
async def test_a_request_never_runs_ahead_of_a_review_that_has_ended(office, by_merge):
    team, item = await in_first_turn(office)
    head = team.commit(item)
    await team.end(item)
    await team.host.end(team.jobs[item], report="No.\nVERDICT: changes", head=head)
    if by_merge:
        with pytest.raises(Refusal, match="asked for changes"):
            await office.do(Merge(item=item))
    else:
        again = await office.do(ReviewChange(slug="fix"))
        assert "asked for changes" in again["next"]


async def test_a_failure_holds_back_only_that_reactor_on_that_thread(office):
    host, seen, failing = office.host(), {"fussy": [], "calm": []}, {"1a"}

    def reactor(name):
        async def react(tx, run, outcome):
            if name == "fussy" and outcome.report in failing:
                raise RuntimeError("a bug")
            seen[name].append(outcome.report)

        return Reactor(name, react)

    reactors = [reactor(name) for name in seen]
    for text in ("One.", "Two.", "Nobody follows this."):
        await office.do(Spawn(new=text, project="web"))
    for each in reactors:
        for item in (1, 2):
            await office.transact(lambda tx, each=each, item=item: each.follow(tx, item))
    for assignment in await host.take():
        await host.end(assignment, report=f"{assignment.item}a")
    await office.do(Spawn(item=1, brief="Again."))
    await host.end(*await host.take(), report="1b")

    for each in reactors:
        await each.duty(office.hub, 1)
    assert seen == {"fussy": ["2a"], "calm": ["1a", "2a", "1b"]}
    failing.clear()
    for each in reactors:
        await each.duty(office.hub, 1)
    assert seen == {"fussy": ["2a", "1a", "1b"], "calm": ["1a", "2a", "1b"]}


def test_the_migration_has_existing_changes_followed():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("\n".join(sqlite_file.SCRIPTS[:6]))
        db.execute(
            "INSERT INTO changes (item, account, slug, live, ready, progress_at, gates, tasks) "
            "VALUES (7, 1, 'fix', TRUE, TRUE, 0, '[]', '[]')"
        )
        db.executescript(sqlite_file.SCRIPTS[6])
        assert db.execute("SELECT * FROM followers").fetchall() == [(7, turns.REACTOR.name)]
