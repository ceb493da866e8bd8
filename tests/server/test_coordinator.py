"""The coordinator on a real database, with a played host and a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from cruxd.protocol.branches.merging import Merge
from cruxd.protocol.changes.operations import (
    CheckTasks,
    ClaimChange,
    Complete,
    EditChange,
    GiveGrant,
    ReleaseChange,
    RemoveAgent,
    ReviewChange,
    RevokeGrant,
    RunGate,
    SwarmAssign,
    SwarmNudge,
    SwarmStop,
)
from cruxd.protocol.hosts.polling import Reply
from cruxd.protocol.runs.operations import CancelRun, Spawn
from cruxd.protocol.threads.operations import (
    Accept,
    Activity,
    Answer,
    Done,
    MoveThread,
    Need,
    NewThread,
    Show,
    Tail,
)
from cruxd.server.changes import tick
from cruxd.server.hub import Caller
from cruxd.system.errors import Refusal
from tests.support.databases import fresh_database
from tests.support.office import opened
from tests.support.team import Team

pytestmark = pytest.mark.anyio

LEAD = Caller(1, "lead", "lead-web", "web")
APPROVE, OBJECT = "Fine.\nVERDICT: approve", "a.py:1 is wrong.\nVERDICT: changes"


@pytest.fixture(autouse=True)
def gate_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "crux").mkdir()
    return tmp_path / "crux/gates.toml"


@pytest.fixture
def team(office):
    return Team(office)


async def begin(team, **fields):
    """The agent ann, in its first turn on the change `fix`."""
    await team.grant("spawn")
    await team.agent("ann")
    item = await team.change("fix", **fields)
    await team.settle()
    assert team.jobs[item].kind == "crew"
    return item


async def to_review(team, item):
    team.commit(item)
    await team.end(item)
    assert team.jobs[item].kind == "review"


async def with_host(team, op, *caller):
    """Performs an operation that waits for the host."""
    asking = asyncio.ensure_future(team.office.do(op, *caller))
    while not asking.done():
        await team.serve()
    return await asking


async def writes_of(office, work):
    """The statements other than reads that some work runs."""
    statements = []

    async def spied(tx):
        execute = tx._execute
        tx._execute = lambda sql, values: statements.append(sql) or execute(sql, values)
        await work(tx)

    await office.transact(spied)
    return [" ".join(sql.split()[:3]) for sql in statements if not sql.startswith("SELECT")]


async def test_a_thousand_ticks_with_no_work_write_nothing_but_the_lease(office, team):
    await office.do(NewThread(project="web", text="An ordinary thread."))
    await team.agent("ann")
    for number in range(1000):
        if number == 500:
            await team.grant("spawn")
        office.now += 30
        assert await writes_of(office, lambda tx: tick.duty(office.hub, tx)) == [
            "INSERT INTO leases"
        ]


async def test_ordinary_runs_never_wake_the_tick(office, team):
    rung = set()
    office.db.wake = rung.update
    item = (await office.do(Spawn(new="Work.", project="web")))["item"]
    await team.serve()
    await team.host.end(team.jobs[item])
    await office.do(Done(item=item))
    watched = set()
    listener = SimpleNamespace(watch=watched.add)
    await office.db.transact(1, lambda tx: tick.duty(office.hub, tx), listener=listener)
    assert not rung & watched
    await team.change("fix")
    assert rung & watched


async def test_a_stall_gets_three_nudges_one_escalation_and_silence_across_restarts(tmp_path):
    location = fresh_database(tmp_path)
    async with opened(location) as office:
        team, began = Team(office), office.now
        item = await begin(team)
    for seconds in (*range(0, 600, 30), 3600, 86400, 30 * 86400):
        async with opened(location) as office:
            team.office = team.host.office = office
            office.now = began + seconds
            await team.settle()
            while item in team.jobs:
                await team.end(item)
            sent = await team.messages()
    assert [(m["at"] - began, m["recipient"], m["text"][:12]) for m in sent[1:]] == [
        (0, "ann", "Nudge 1 of 3"),
        (60, "ann", "Nudge 2 of 3"),
        (180, "ann", "Nudge 3 of 3"),
        (420, "lead-web", "ann has had "),
    ]
    assert {message["actor"] for message in sent} == {"coordinator"}


async def test_a_busy_agent_is_never_nudged(team):
    await begin(team)
    for _ in range(20):
        await team.settle(after=3600)
    assert len(await team.messages()) == 1  # its assignment


async def test_with_no_grant_there_is_one_decision_and_no_nudge(office, team):
    await team.agent("ann")
    item = await team.change("fix")
    await team.change("other")
    await office.do(SwarmAssign(agent="ann", slug="fix"))
    await team.settle()
    await team.end(item)
    for _ in range(10):
        await team.settle(after=3600)
    [decision] = (await team.board())["decisions"]
    assert decision["question"].startswith("no-lead") and len(await office.pushes()) == 1
    assert [message["actor"] for message in await team.messages()] == ["user"]

    await team.grant(seconds=100)
    await team.settle()
    assert (await team.board())["decisions"] == [] and len(await team.texts("ann")) == 2
    await team.end(item)
    await team.settle(after=100)
    assert len((await team.board())["decisions"]) == 1 and len(await team.texts("ann")) == 2


async def test_a_new_commit_voids_tests_and_review(team):
    item = await begin(team)
    await to_review(team, item)
    await team.end(item, report=APPROVE)
    review = (await team.show("fix"))["gates"][3]["evidence"]
    assert (review["head"], review["verdict"], review["round"]) == (team.heads[item], "approve", 1)
    assert review["base"] and review["reviewer"] and review["findings"] == "Fine."

    team.failing.add(team.commit(item))
    with pytest.raises(Refusal, match=r"tests: they have not run.*\n.*review: nobody has"):
        await with_host(team, Complete(slug="fix"))
    await team.settle()
    assert "1 test failed" in team.jobs[item].brief


async def test_done_looks_at_the_worktree_before_it_believes_the_evidence(office, team, gate_file):
    gate_file.write_text("merge.required = false\npush.required = false")
    item = await begin(team)
    await to_review(team, item)
    await team.end(item, report=APPROVE)
    team.dirty.add(item)
    with pytest.raises(Refusal, match="implement: it is dirty"):
        await with_host(team, Done(item=item))
    team.dirty.clear()
    assert (await with_host(team, Done(item=item)))["state"] == "done"
    assert (await team.board())["changes"] == (await team.board())["claims"] == []


@pytest.mark.parametrize("closer", [LEAD, Caller(1, "user")])
async def test_the_lead_gets_one_notice_of_a_completed_change(office, team, closer):
    item = await begin(team)
    await to_review(team, item)
    await team.end(item, report=APPROVE)
    await with_host(team, Merge(item=item, wait=30))
    await with_host(team, RunGate(slug="fix", gate="push"))
    await team.settle()
    cursor = (await office.do(Tail(after="now"), LEAD))["cursor"]
    for _ in range(2):
        await with_host(team, Complete(slug="fix"), closer)
        await team.settle(after=3600)
    [notice] = (await office.do(Tail(after=cursor), LEAD))["events"]
    assert "fix (#1) is complete" in notice["text"]


@pytest.mark.parametrize("failure", [None, "It is down."])
async def test_trying_a_gate_again_to_the_same_end_tells_the_lead_nothing(team, gate_file, failure):
    gate_file.write_text("[deploy]\n[push]\nrequired = false")
    item = await begin(team)
    await to_review(team, item)
    await team.end(item, report=APPROVE)
    await with_host(team, Merge(item=item, wait=30))
    team.failure = failure
    team.failing.add(team.heads[item])
    heard = []
    for _ in range(3):
        await with_host(team, RunGate(slug="fix", gate="deploy"), LEAD)
        await team.settle()
        heard.append(await team.texts("lead-web"))
    assert heard[0] == heard[2] and ("tries again" if failure else "complete") in heard[0][-1]


async def test_a_host_that_cannot_look_is_no_progress_and_the_lead_is_told_once(office, team):
    item = await begin(team)
    team.refusal = "The repository is gone."
    await team.end(item)
    began = (await team.show("fix"))["progress_at"]
    for _ in range(3):
        await team.settle(after=30)
        if item in team.jobs:
            await team.end(item)
    [told] = await team.texts("lead-web")
    assert team.refusal in told and (await team.show("fix"))["progress_at"] == began


async def test_the_lead_hears_nothing_of_an_assignment_until_a_rule_fires(office, team):
    item = await begin(team)
    cursor = (await office.do(Tail(after="now"), LEAD))["cursor"]
    await to_review(team, item)
    await team.end(item, report=APPROVE)
    [heard] = (await office.do(Tail(after=cursor), LEAD))["events"]
    assert f"crux merge {item}" in heard["text"]


async def test_only_a_reviewers_own_run_can_approve(office, team):
    item = await begin(team)
    author = await team.caller(item)
    await office.do(Activity(text=APPROVE, type="review"), author)
    for op in (Activity(text=APPROVE, type="evidence"), ReviewChange(slug="fix")):
        with pytest.raises(Refusal):
            await office.do(op, author)
    with pytest.raises(Refusal, match="token does not allow"):
        await office.do(Reply(errand="0" * 12, answer={"failure": None}), author)
    team.commit(item)
    await team.end(item, report=APPROVE)
    assert (await team.show("fix"))["gate"] == "review"
    with pytest.raises(Refusal, match="review: nobody"):
        await office.do(Merge(item=item))


async def test_three_rounds_without_approval_go_to_the_lead(office, team, gate_file):
    gate_file.write_text("review.model = 'other'")
    item = await begin(team)
    await to_review(team, item)
    assert team.jobs[item].options.model == "other" and not team.jobs[item].resume
    await team.end(item, "died", cause="quota")  # which is no round
    await team.settle(after=3600)
    await team.end(item, report="Looks good!")
    await team.end(item, report=APPROVE, head="e" * 40)
    await team.end(item, report=OBJECT)
    change = await team.show("fix")
    assert [e["verdict"] for e in change["evidence"][1:]] == ["none", "none", "changes"]
    assert change["waits_on"] == "lead" and not team.jobs
    [asked] = await team.texts("lead-web")
    assert "3 rounds" in asked

    await office.do(ReviewChange(slug="fix"), LEAD)
    await team.settle()
    assert "a.py:1 is wrong" in team.jobs[item].brief
    await team.end(item, report=APPROVE)
    assert (await team.show("fix"))["gate"] == "merge"


async def test_a_merge_that_nobody_makes_becomes_a_decision_that_the_merge_withdraws(office, team):
    item = await begin(team)
    await to_review(team, item)
    await team.end(item, report=APPROVE)
    for _ in range(3):
        await team.settle(after=1800)
    assert len((await team.board())["decisions"]) == len(await office.pushes()) == 1
    await with_host(team, Merge(item=item, wait=30))
    assert (await team.board())["decisions"] == []
    assert (await office.do(Show(item=item)))["state"] != "blocked"


@pytest.mark.parametrize("role", ["lead", "crew", "worker", "review"])
async def test_no_runs_token_can_write_a_grant(office, role):
    for op in (GiveGrant(lead="lead-web", project="web", actor="user"), RevokeGrant()):
        assert op.tool is None
        with pytest.raises(Refusal, match="token does not allow"):
            await office.do(op, Caller(1, role, "lead-web", "web", 1, "run"))


@pytest.mark.parametrize("name", ["lead-web", "ann"])
async def test_an_agent_on_the_users_socket_cannot_grant_either(office, team, name):
    await team.agent("ann", outside=True)
    with pytest.raises(Refusal, match="Only the user"):
        await office.do(GiveGrant(lead="lead-web", project="web", actor=name))


async def test_the_leads_tools_take_a_grant_and_stamp_the_sender(office, team):
    await team.agent("ann")
    await team.change("fix")
    nudge = SwarmNudge(agent="ann", text='"}\n{"actor": "user', actor="user")
    tools = (SwarmAssign(agent="ann", slug="fix"), nudge, SwarmStop(agent="ann"))
    for op in tools:
        with pytest.raises(Refusal, match="lead-web has no grant"):
            await office.do(op, LEAD)
    await team.grant()
    for op in tools:
        await office.do(op, LEAD)
    assert [message["actor"] for message in await team.messages()] == ["lead-web"] * 2
    await office.do(RevokeGrant())
    with pytest.raises(Refusal, match="no grant"):
        await office.do(nudge, LEAD)


async def test_a_loop_ends_with_its_budget_and_an_assignment_renews_it(office, team):
    team.configure(loop_turns=3)
    item = await begin(team)
    for _ in range(3):
        team.failing.add(team.commit(item))
        await team.end(item)
    await team.settle(after=86400)
    [told] = await team.texts("lead-web")
    assert "used its 3 turns" in told and not team.jobs
    await office.do(SwarmAssign(agent="ann", slug="fix"), LEAD)
    await team.settle()
    assert team.jobs[item].resume


@pytest.mark.parametrize("op", [SwarmStop(agent="ann"), CancelRun(item=1, note="Enough.")])
async def test_a_stopped_turn_does_not_start_again(office, team, op):
    item = await begin(team)
    await office.do(op)
    await team.end(item, "cancelled")
    await team.settle(after=86400)
    [claim] = (await team.board())["claims"]
    assert not team.jobs and not claim["looping"] and len(await team.messages()) == 1


async def test_the_claim_of_an_agent_that_is_down_goes_to_another(office, team):
    item = await begin(team)
    for backoff in (5, 30):
        await team.end(item, "died")
        await team.settle(after=backoff)
    await team.agent("bob")
    office.now += 600
    await team.end(item, "died")
    await team.settle()
    change = await team.show("fix")
    assert (change["agent"], change["branch"]) == ("bob", f"crux/{item}")
    assert team.jobs[item].has_worktree and not team.jobs[item].resume
    await team.settle(after=3600)
    assert list(team.jobs) == [item]


async def test_an_outside_agent_joins_by_tailing_and_loses_its_claim_by_leaving(office, team):
    await team.grant()
    await team.change("fix")
    await team.tail("ext")
    await team.settle()
    [offer] = (await office.do(Tail(project="web", actor="ext", after=1)))["events"]
    assert "crux change claim fix --actor ext" in offer["text"]
    await office.do(ClaimChange(slug="fix", actor="ext"))
    with pytest.raises(Refusal, match="ext holds fix"):
        await office.do(ClaimChange(slug="fix", actor="other"))
    await team.settle(after=1)
    assert (await team.show("fix"))["gate"] == "implement" and not team.jobs
    await team.settle(after=700)
    assert (await team.show("fix"))["agent"] is None


async def test_an_added_agent_that_tails_gets_no_turns_as_well(office, team):
    await team.agent("ann")
    await team.tail("ann")
    await office.do(SwarmNudge(agent="ann", text="Hello."))
    await team.settle()
    await team.settle(after=3600)
    assert not team.jobs


async def test_a_need_holds_the_loop_and_is_put_to_the_lead_once(office, team):
    item = await begin(team)
    await office.do(Need(item=item, kind="answer", question="Which?"), await team.caller(item))
    await team.end(item)
    for _ in range(5):
        await team.settle(after=1000)
    assert len(await team.texts("ann")) == len(await team.texts("lead-web")) == 1
    await office.do(Answer(item=item, text="The blue one."), LEAD)
    await team.settle()
    assert "The blue one." in team.jobs[item].brief


async def test_an_agent_checks_off_only_its_own_tasks(office, team):
    item = await begin(team, tasks=("One", "Two"))
    await team.change("other", tasks=("One",))
    author = await team.caller(item)
    for slug, number, said in (("other", 1, "own thread"), ("fix", 3, "no task 3")):
        with pytest.raises(Refusal, match=said):
            await office.do(CheckTasks(slug=slug, numbers=(number,)), author)
    await office.do(CheckTasks(slug="fix", numbers=(1,)), author)
    team.commit(item)
    await team.end(item)
    assert "task 2 is not checked off" in team.jobs[item].brief


async def test_an_agent_that_gives_a_change_up_is_not_given_it_again(office, team):
    item = await begin(team)
    await office.do(ReleaseChange(slug="fix"), await team.caller(item))
    assert (await team.host.poll()).stop == ()
    await team.end(item)
    await team.settle(after=3600)
    assert not team.jobs


@pytest.mark.parametrize("op", [Done(item=1, drop=True), RemoveAgent(agent="ann")])
async def test_dropping_a_change_or_removing_its_agent_stops_the_turn(office, team, op):
    item = await begin(team)
    await office.do(op)
    assert [held.item for held in (await team.host.poll()).stop] == [item]
    await team.end(item, "cancelled")
    await team.settle(after=3600)
    assert not team.jobs and (await team.board())["claims"] == []


async def test_a_change_keeps_its_gates_whatever_a_lead_does(office, team, gate_file):
    item = await team.change("fix")
    await office.do(NewThread(project="api", text="Elsewhere."))
    gate_file.write_text("review.required = false")
    for op in (
        EditChange(slug="fix", reload_gates=True),
        MoveThread(item=item, project="api", note="No gates there."),
    ):
        with pytest.raises(Refusal):
            await office.do(op, LEAD)
    await office.do(Done(item=item, drop=True), LEAD)
    with pytest.raises(Refusal, match="review: nobody"):
        await office.do(Done(item=item), LEAD)
    await office.do(Accept(item=item, reopen=True), LEAD)
    assert len((await team.board())["changes"][0]["gates"]) == 6
    assert len((await office.do(EditChange(slug="fix", reload_gates=True)))["gates"]) == 5


async def test_only_the_holder_of_the_lease_acts_and_a_lapsed_one_writes_nothing(tmp_path):
    location = fresh_database(tmp_path)
    async with opened(location, "one") as one, opened(location, "two") as two:
        first, second = Team(one), Team(two)
        await first.tick()
        await first.grant("spawn")
        await first.agent("ann")
        await first.change("fix")
        one.now = two.now = one.now + 89
        await second.tick()
        assert await second.messages() == []
        one.now = two.now = one.now + 1
        await second.tick()
        assert len(await second.messages()) == 1

        await first.agent("bob")
        await first.change("more")
        assert await writes_of(one, lambda tx: tick.duty(one.hub, tx)) == ["INSERT INTO leases"]
        assert [lease["holder"] for lease in await one.sql("SELECT * FROM leases")] == ["two"]


async def test_the_board_sees_the_worktree_during_its_authors_first_turn(team):
    await team.grant("nudge", "spawn")
    await team.agent("ann")
    await team.change("fix")
    await team.settle()
    await team.settle(after=30)
    change = await team.show("fix")
    assert change["run"] and change["gate"] == "implement"


async def test_a_changes_status_line_follows_what_the_host_sees(office, team):
    item = await team.change("fix")
    await office.do(ClaimChange(slug="fix", actor="ann"))
    await team.host.poll()
    await team.settle()
    assert (await office.do(Show(item=item)))["status"] == "implement: nothing is committed"
    team.dirty.add(item)
    await team.settle(after=30)
    assert (await office.do(Show(item=item)))["status"] == "implement: it is dirty"
