"""What follows from a check: fix rounds, reviews, `--after` and merges, with the host played."""

import json
import sqlite3
from contextlib import closing

import pytest

from cruxd.protocol.branches.merging import Merge, MergeMany, Merges
from cruxd.protocol.changes.operations import ShowChange
from cruxd.protocol.checks.operations import AwaitChecked, Check
from cruxd.protocol.runs.digest import Digest
from cruxd.protocol.runs.operations import CancelRun, Options, Spawn
from cruxd.protocol.threads.operations import Answer, Done, Need, Needs, Show
from cruxd.server.hooks import Hooks
from cruxd.server.store import sqlite_file
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line, plain
from tests.support.office import opened
from tests.support.team import Team


@pytest.fixture
def team(office):
    return Team(office)


async def begin(team, *, failing=False, **fields):
    item = (await team.office.do(Spawn(new="Fix it.", project="web", **fields)))["item"]
    await team.settle()
    head = team.commit(item)
    team.failing |= {head} if failing else set()
    return item


async def checks(team, item):
    return (await team.office.do(AwaitChecked(item=item)))["checks"]


def heard(team, item):
    return "\n".join(letter.text for letter in team.jobs[item].letters)


async def test_nothing_runs_ahead_of_the_checks_from_the_commit_that_ends_the_run(office, team):
    item = await begin(team)
    after = (await office.do(Spawn(new="Next.", project="web", after=item)))["item"]
    await team.host.end(team.jobs.pop(item), head=team.heads[item])
    merge = Merge(item=item)
    assert (await office.do(merge))["status"] is None
    assert (await office.do(Merges(item=item)))[0][
        "progress"
    ] == f"waiting for the checks of #{item}"
    assert not (await checks(team, item))["settled"]
    work = await team.host.poll()
    assert (work.start, work.errands) == ((), ())
    await team.settle()
    assert (await office.do(merge))["status"] == "merged" and after in team.jobs


@pytest.mark.parametrize(
    ("sight", "fact"),
    [
        ({}, "1 test failed"),
        ({"conflicts": ["a.py"]}, "a.py"),
        ({"unsaved": "It has uncommitted work in b.py.", "edited": True}, "b.py"),
    ],
)
async def test_a_fault_goes_back_with_its_facts_twice_at_most_as_unattended_spend(
    office, team, sight, fact
):
    item = await begin(team, failing=not sight)
    team.sights[item] = sight
    for round in (1, 2):
        await team.end(item, cost_usd=1)
        assert fact in heard(team, item) and f"round {round} of 2" in heard(team, item)
        assert team.jobs[item].resume and not (await checks(team, item))["settled"]
    await team.end(item, cost_usd=1)
    page = await office.do(Digest())
    [row] = page["reported"]
    assert not team.jobs and page["spend"]["unattended_usd"] == 2
    assert fact in row["checks"]["summary"] and "merge" not in row["command"]
    await office.do(Check(item=item))  # the owner's word gives it its rounds again
    await team.settle()
    assert "round 1 of 2" in heard(team, item)


@pytest.mark.parametrize("why", ["base", "need", "died", "cancelled"])
async def test_nothing_goes_back_to_a_worker_that_could_not_or_should_not_act(office, team, why):
    item = await begin(team, failing=True)
    team.verdict = "base-failing" if why == "base" else "failed"
    if why == "need":
        await office.do(Need(item=item, kind="decide", question="Which?"))
    if why == "cancelled":
        await office.do(CancelRun(item=item, note="enough"))
    await team.end(item, why if why in ("died", "cancelled") else "reported")
    found = await checks(team, item)
    assert not team.jobs and found["settled"] and found["standing"] != "ready"
    assert ("main fails by itself" in found["summary"]) == (why == "base")
    listed = [row["item"] for row in (await office.do(Digest()))["unmerged"]]
    assert listed == [item] * (why == "cancelled")


async def test_a_reviewer_needs_no_lead_and_its_findings_go_back_like_a_failure(office, team):
    item = await begin(team, options=Options(review=True))
    team.sights[item] = {"guarded": ["tests/test_a.py"]}
    await team.end(item)
    assert team.jobs[item].kind == "review" and "tests/test_a.py" in team.jobs[item].brief
    await team.end(item, report="a.py:3 is **wrong**.\nVERDICT: changes")
    assert team.jobs[item].kind == "worker" and "a.py:3" in heard(team, item)
    team.commit(item)
    await team.end(item, report="Mended.")
    assert "a.py:3" in team.jobs[item].brief
    await team.end(item, report="VERDICT: approve")
    reply = await office.do(AwaitChecked(item=item))
    assert (reply["report"], reply["checks"]["review"], reply["checks"]["standing"]) == (
        "Mended.",
        "approve",
        "ready",
    )
    posts = [post["text"] for post in (await office.do(Show(item=item)))["activities"]]
    assert sum("tests/test_a.py" in text for text in posts) == 1


@pytest.mark.parametrize("report", ["No.\nVERDICT: changes", "I cannot say."])
async def test_work_that_no_reviewer_approved_is_not_ready(office, team, report):
    team.rules = {"fix_rounds": 0, "review": True}
    item = await begin(team)
    await team.end(item)
    for _ in range(1 if "VERDICT" in report else 2):
        await team.end(item, report=report)
    assert not team.jobs and (await office.do(MergeMany(ready=True)))["results"] == []
    if "VERDICT" in report:
        for merge in (Merge(item=item), Merge(item=item, expect=team.heads[item])):
            with pytest.raises(Refusal, match="--overrule"):
                await office.do(merge)
        with pytest.raises(Refusal, match="Only the owner"):
            await office.do(Merge(item=item, overrule=True, actor="lead-web"))
        await office.do(Merge(item=item, overrule=True))
        await team.settle()
        assert (await checks(team, item))["standing"] == "merged"


async def test_after_failed_work_raises_one_need_and_starts_once_it_passes(office, team):
    team.rules["fix_rounds"] = 0
    item = await begin(team, failing=True)
    after = (await office.do(Spawn(new="Next.", project="web", after=item)))["item"]
    await team.end(item)
    await office.do(Check(item=item))
    await team.settle()
    [need] = await office.do(Needs())
    assert (need["item"], team.jobs) == (after, {}) and "1 test failed" in need["question"]
    team.failing.clear()
    await office.do(Check(item=item))
    await team.settle()
    assert after in team.jobs and await office.do(Needs()) == []


async def test_work_that_a_reviewer_faulted_is_not_ready_inside_another_thread(office, team):
    team.rules["fix_rounds"] = 0
    await team.end(faulted := await begin(team, options=Options(review=True)))
    await team.end(faulted, report="No.\nVERDICT: changes")
    item = await begin(team)
    team.sights[item] = {"carries": [faulted]}
    await team.end(item)
    assert f"builds on #{faulted}" in (await checks(team, item))["summary"]
    assert (await office.do(MergeMany(ready=True)))["results"] == []
    await office.do(Check(item=item, review=True))
    await team.settle()
    await team.end(item, report="VERDICT: approve")
    assert (await checks(team, item))["standing"] == "ready"


async def test_a_merge_asked_for_during_a_review_heeds_its_verdict(office, team):
    team.rules = {"fix_rounds": 0, "review": True}
    await team.end(item := await begin(team))
    await office.do(merge := Merge(item=item, expect=team.heads[item]))
    await team.end(item, report="No.\nVERDICT: changes")
    with pytest.raises(Refusal, match="asked for changes"):
        await office.do(merge)


async def test_answering_for_each_failed_thread_starts_the_run_on_that_work(office, team):
    team.rules["fix_rounds"] = 0
    failed = [await begin(team, failing=True) for _ in range(2)]
    after = (await office.do(Spawn(new="Next.", project="web", after=failed)))["item"]
    for item in failed:
        await team.end(item)
    await office.do(Answer(item=after, text="Not yet.", resume=False))
    await office.do(Check(item=failed[0]))
    await team.settle()
    for item in failed:
        [need] = await office.do(Needs())
        assert need["question"].startswith(f"#{item} has failed") and not team.jobs
        assert (await office.do(Show(item=after)))["state"] == "blocked"
        await office.do(Answer(item=after, text=f"Mend {item} too."))
        await team.settle()
    assert team.jobs[after].options.base == team.heads[failed[0]]
    assert "Mend 2 too." in heard(team, after) and await office.do(Needs()) == []


async def test_dropping_the_failed_thread_leaves_one_question_and_not_two(office, team):
    team.rules["fix_rounds"] = 0
    item = await begin(team, failing=True)
    await office.do(Spawn(new="Next.", project="web", after=item))
    await team.end(item)
    await office.do(Done(item=item, drop=True))
    [need] = await office.do(Needs())
    assert "is closed" in need["question"]


async def test_other_features_hear_of_checks_and_merges_and_can_hold_a_thread_back(
    office, team, monkeypatch
):
    calls = []

    async def note(tx, thread, about):
        calls.append((thread.id, about if isinstance(about, str) else about["standing"]))

    async def reserve(tx, thread):
        return "The owner chooses." if thread.id == 2 else None

    monkeypatch.setattr(office.db, "hooks", Hooks((note,), (note,), (reserve,)))
    for _ in range(2):
        await team.end(await begin(team))
    merge = MergeMany(ready=True, close=True)
    await office.do(merge)
    await team.settle()
    results = (await office.do(merge))["results"]
    assert [(r["status"], r["closed"]) for r in results] == [("merged", True), ("skipped", False)]
    assert calls == [(1, "ready"), (2, "ready"), (1, "user")]


async def test_the_evidence_of_an_earlier_release_still_counts(tmp_path):
    sqlite_file.migrate(path := tmp_path / "crux.db", sqlite_file.SCRIPTS[:6])
    gates = json.dumps([{"name": name, "stall_age": 60} for name in ("tests", "review")])
    records = [{"gate": "tests", "head": "abc", "passed": ok, "at": 1} for ok in (False, True)]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO accounts VALUES (1, 'default', 30, 1, 1, '[]')")
        db.execute(
            "INSERT INTO items (id, account, project, state, line, filed, host, branch, base,"
            " created_at, updated_at, text) VALUES (1, 1, 'web', 'idle', 'x', 0, 'h', 'crux/1',"
            " 'b', 1, 1, 'x')"
        )
        db.execute(
            "INSERT INTO changes (item, account, slug, live, ready, head, reviewing, progress_at,"
            " gates, tasks) VALUES (1, 1, 'fix', 1, 1, 'abc', 'abc', 1, ?, '[]')",
            [gates],
        )
        db.executemany(
            "INSERT INTO evidence (item, record) VALUES (1, ?)", [[json.dumps(r)] for r in records]
        )
    async with opened(str(path)) as office:
        change = await office.do(ShowChange(slug="fix"))
        assert ([e["passed"] for e in change["evidence"]], change["gate"]) == (
            [False, True],
            "review",
        )
        assert [row["reviewing"] for row in await office.sql("SELECT * FROM checks")] == ["abc"]


def test_a_summary_loses_its_markdown_and_keeps_its_words():
    report = (
        "## Done\n\n- **Fixed `__init__`** in [the parser](http://x), as 2 * 3 * 4.\n```sh\nls\n```"
    )
    assert one_line(plain(report)) == "Done Fixed __init__ in the parser, as 2 * 3 * 4. ls"
