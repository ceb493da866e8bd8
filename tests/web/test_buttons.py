"""What the page's buttons do to the server, and what they refuse once the page is stale."""

import pytest

from cruxd.protocol.hosts.operations import Drain
from cruxd.protocol.messages.operations import Say
from cruxd.protocol.runs.operations import Ps, Spawn
from cruxd.protocol.schedules.operations import Schedules
from cruxd.protocol.threads.operations import Show
from cruxd.server.web.pages import decisions
from tests.support.team import Team
from tests.web.visitors import form_of


@pytest.fixture
async def team(office):
    """Its thread #1 is running, and has a commit."""
    team = Team(office)
    await office.do(Spawn(new="Fix it.", project="web"))
    await team.settle()
    team.commit(1)
    return team


@pytest.fixture
def host_sees(team, monkeypatch):
    """Plays the host's answer about the head. What is appended happens just after that answer."""
    meanwhile = []

    async def diff_of(visit, **fields):
        answer = {"head": team.heads[1]}
        while meanwhile:
            await meanwhile.pop()()
        return answer

    monkeypatch.setattr(decisions.review, "diff_of", diff_of)
    return meanwhile


def review_of(team):
    return f"/threads/1/review?shown={team.heads[1]}&checked={team.heads[1]}"


async def posts(office):
    return [post["text"] for post in (await office.do(Show(item=1)))["activities"]]


@pytest.mark.parametrize(
    ("form", "do"), [("drop-1", "drop-reviewed"), ("changes-1", "request-changes")]
)
async def test_a_run_that_starts_as_a_decision_is_made_is_spared(
    office, team, visitor, host_sees, form, do
):
    await team.end(1)
    host_sees.append(lambda: office.do(Say(item=1, text="One more thing.")))
    reply = await visitor.press(review_of(team), form, do, status=409, text="All wrong.")
    assert "newer run" in reply["error"] and len(await office.do(Ps())) == 1
    assert not [text for text in await posts(office) if "All wrong" in text or "dropped" in text]


async def test_a_request_for_changes_that_is_sent_again_is_not_called_stale(
    office, team, visitor, host_sees
):
    await team.end(1)
    action, hidden = form_of(await visitor.get(review_of(team)), "changes-1")
    for _ in range(2):
        await visitor.post(action, do="request-changes", key="once", text="Redo it.", **hidden)
        team.commit(1)
    assert sum("Redo it." in text for text in await posts(office)) == 1


async def test_run_the_checks_again(office, team, visitor, host_sees):
    team.rules["fix_rounds"], team.failing = 0, {team.heads[1]}
    await team.end(1)
    team.failing.clear()
    await visitor.press(review_of(team), "more-1", "check")
    await team.settle()
    assert "Ready to merge" in await visitor.get("/threads/1")


async def test_only_its_own_button_merges_over_a_reviewer(office, team, visitor, host_sees):
    team.rules = {"fix_rounds": 0, "review": True}
    await team.end(1)
    assert 'value="overrule"' not in await visitor.get(review_of(team))
    await team.end(1, report="No.\nVERDICT: changes")
    for do in ("merge", "squash"):
        reply = await visitor.press(review_of(team), "more-1", do, status=409)
        assert "asked for changes" in reply["error"]
    assert 'value="overrule"' in await visitor.get(review_of(team))
    await visitor.press(review_of(team), "more-1", "overrule")
    await team.settle()
    assert "is merged into main" in await visitor.get("/threads/1")


async def test_interrupt_and_send(office, team, visitor):
    assert 'value="say-now"' in await visitor.get("/threads/1")
    reply = await visitor.press("/threads/1", "say-1", "say-now", text="Use tabs.")
    assert "being stopped" in reply["said"]
    await team.end(1, "cancelled")
    assert "Use tabs." in [letter.text for letter in team.jobs[1].letters]


async def test_go_on_after_a_death(office, team, visitor):
    await team.end(1, "died", cause="timeout")
    assert ">Go on<" in await visitor.get("/threads/1")
    await visitor.press("/threads/1", "say-1", "go-on")
    await team.settle()
    assert team.jobs[1].resume and "Go ahead" in team.jobs[1].letters[0].text


async def test_undrain(office, team, visitor):
    await office.do(Drain(drained=True, host=team.host.id))
    await office.do(Spawn(new="Another.", project="web"))
    await team.settle()
    assert 2 not in team.jobs and ">Undrain<" in await visitor.get("/")
    await visitor.press("/", f"held-{team.host.id}", "undrain")
    await team.settle()
    assert 2 in team.jobs


async def test_a_schedule_is_added_and_removed(office, team, visitor):
    typed = {"name": "deps", "project": "web", "days": "1-5", "timezone": "Asia/Tokyo"}
    for bad in ({"time": ""}, {"time": "25:00"}, {"text": " "}, {"name": "two words"}):
        good = typed | {"time": "02:30", "text": "Update."}
        await visitor.press("/queue", "add-schedule", "add-schedule", status=400, **good | bad)
    await visitor.press("/queue", "add-schedule", "add-schedule", **good)
    [added] = await office.do(Schedules())
    assert (added["cron"], added["timezone"]) == ("30 2 * * 1-5", "Asia/Tokyo")
    await visitor.press("/queue", "remove-schedule-deps", "remove-schedule")
    assert await office.do(Schedules()) == []
