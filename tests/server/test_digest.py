"""The digest puts each thread in the one list that calls for action, and counts each cost once."""

import pytest

from cruxd.protocol.branches.garbage import OpenAmong
from cruxd.protocol.runs.digest import Digest, PushDigest
from cruxd.protocol.runs.operations import CancelRun, Spawn
from cruxd.protocol.threads.operations import Done, Need
from cruxd.server.checks.merged import record
from cruxd.server.hub import Caller
from cruxd.server.threads import threads

LISTS = ("needs", "died", "reported", "unmerged", "open")
WORK = {"worktree": True, "branch": "crux/n", "head": "abc", "diffstat": "1 file, +1 -0"}


async def ran(office, host, ending="reported", *, item=None, project="web", **fields):
    new = {"item": item, "resume": True} if item else {"new": "Fix it.", "project": project}
    await office.do(Spawn(**new))
    [job] = await host.take()
    await host.end(job, ending, **fields)
    office.now += 1
    return job.item


async def listed(office, **fields):
    page = await office.do(Digest(**fields))
    return {name: [row["item"] for row in page[name]] for name in LISTS if page[name]}


async def test_each_thread_is_in_one_list_with_its_facts_and_next_command(office):
    host = office.host()
    asked = await ran(office, host)
    await office.do(Need(item=asked, kind="decide", question="Red or blue?"))
    dead = await ran(office, host, "died", cause="error", error="API Error: 500")
    fine = await ran(office, host, denied=("Bash(git push)",), cost_usd=1.5, workdir="/w t", **WORK)
    closed, nothing = await ran(office, host, **WORK), await ran(office, host, worktree=True)
    for item in (closed, nothing):
        await office.do(Done(item=item))
    waiting = (await office.do(Spawn(new="Next.", project="web", after=dead)))["item"]
    await office.do(CancelRun(**await cancelled(office)))
    assert await listed(office) == {
        "needs": [asked],
        "died": [dead],
        "reported": [fine, nothing],
        "unmerged": [closed],
        "open": [waiting],
    }
    page = await office.do(Digest())
    assert page["needs"][0]["line"] == "(decide) Red or blue?"
    assert "on an error. API Error: 500" in page["died"][0]["line"]
    assert page["died"][0]["command"] == f"cruxd spawn {dead} --resume"
    assert f"after #{dead}" in page["open"][0]["line"]
    row = page["reported"][0]
    assert (row["branch"], row["diffstat"], row["host"]) == ("crux/n", "1 file, +1 -0", "laptop")
    assert (row["denied"], row["cost_usd"]) == (["Bash(git push)"], 1.5)
    assert row["resume"].startswith("cd '/w t' && claude --resume")


async def test_a_resume_that_was_cancelled_is_not_promised(office):
    host = office.host(resume_after_crash=True)
    item = await ran(office, host, "died", cause="silent", exit_code=137)
    await office.do(CancelRun(item=item, note="no"))
    [row] = (await office.do(Digest()))["died"]
    assert "resumed" not in row["line"]


async def cancelled(office):
    queued = await office.do(Spawn(new="Never mind.", project="web"))
    return {"item": queued["item"], "note": "no"}


async def test_a_death_that_was_made_good_is_not_listed_but_is_paid_for(office):
    host = office.host(("web", "api"))
    item = await ran(office, host, "died", cost_usd=1, total_cost_usd=1)
    await ran(office, host, item=item, cost_usd=2, total_cost_usd=3)
    other = await ran(office, host, "died", project="api")
    page = await office.do(Digest())
    assert await listed(office) == {"reported": [item], "died": [other]}
    assert page["reported"][0]["cost_usd"] == 3
    assert page["spend"] == {
        "usd": 3,
        "unattended_usd": 0,
        "estimated_usd": 0,
        "runs": 3,
        "unpriced": 1,
        "projects": {"api": 0, "web": 3},
    }
    lead = await office.do(Digest(), Caller(1, "lead", "lead-api", "api"))
    assert (lead["reported"], lead["spend"]["projects"]) == ([], {"api": 0})


async def test_only_open_needs_outlast_the_window(office):
    host = office.host()
    old, asked = await ran(office, host, cost_usd=5), await ran(office, host)
    await office.do(Need(item=asked, kind="answer", question="Which?"))
    office.now += 13 * 3600
    assert await listed(office) == {"needs": [asked]}
    assert (await office.do(Digest()))["spend"]["usd"] == 0
    assert await listed(office, since=14 * 3600) == {"needs": [asked], "reported": [old]}


@pytest.mark.parametrize("head", ["abc", "with the user's own commit"])
async def test_a_merged_branch_is_unmerged_again_only_after_more_work(office, head):
    host = office.host()
    item = await ran(office, host, **WORK)

    async def merge(tx):
        thread = await threads.load(tx, item)
        await record(tx, thread, head=head, into="main", commit=None, actor="user")

    await office.transact(merge)
    office.now += 1
    assert (await office.do(Digest()))["reported"][0]["merged"]
    await ran(office, host, item=item, **WORK | {"head": "def"})
    await office.do(Done(item=item))
    assert await listed(office) == {"unmerged": [item]}


async def test_a_row_never_suggests_a_merge_that_would_be_refused_or_typing_a_secret(office):
    host = office.host()
    await office.do(Done(item=await ran(office, host, dirty=True, **WORK)))
    await office.do(Need(item=await ran(office, host), kind="secret", question="The key?"))
    page = await office.do(Digest())
    commands = [row["command"] for row in page["unmerged"] + page["needs"]]
    assert commands == ["cruxd diff 1", "cruxd answer 2"]


async def test_a_long_list_says_what_it_left_out_and_a_push_has_only_the_counts(office):
    host = office.host()
    for _ in range(3):
        await ran(office, host, report="Private words.", cost_usd=0.5)
    page = await office.do(PushDigest(limit=2))
    assert (len(page["reported"]), page["more"]["reported"]) == (2, 1)
    assert [push["body"] for push in await office.pushes()] == ["3 reported; $1.50 spent."]


async def test_gc_spares_a_closed_thread_until_its_worker_has_stopped(office):
    host = office.host()
    resting = await ran(office, host)
    await office.do(Spawn(new="Slow.", project="web"))
    [job] = await host.take()
    await office.do(Done(item=job.item))
    asked = OpenAmong(items=(resting, job.item, 99))
    assert await office.do(asked) == [resting, job.item]
    await host.end(job, "cancelled")
    assert await office.do(asked) == [resting]
