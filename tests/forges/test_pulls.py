"""What is pushed, what reaches the worker, and how a pull request ends."""

import pytest

from cruxd.protocol.branches.merging import MergeMany
from cruxd.protocol.forges.operations import OpenPull
from cruxd.protocol.runs.batches import SpawnMany, Task
from cruxd.protocol.runs.digest import Digest
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Done, List
from cruxd.server.accounts.queries import ANYTHING_PENDING
from cruxd.server.runs import unasked
from cruxd.system.errors import Refusal
from tests.support.repos import commit, git, write

WORKFLOW = ".github/workflows/ci.yml"


def teammate_pushes(desk, branch, files, start=None):
    clone = desk.state.with_name("teammate")
    if not clone.exists():
        git(clone.parent, "clone", "--quiet", desk.hub.bare, clone)
        git(clone, "config", "include.path", desk.repo / ".git/config")
    git(clone, "fetch", "--quiet")
    git(clone, "switch", "--quiet", "--detach", f"origin/{start or branch}")
    theirs = commit(clone, files)
    git(clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
    return theirs


def on_forge(desk, branch="crux/1"):
    return git(desk.hub.bare, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")


async def needs(desk):
    return [need["question"] for need in (await desk.show())["needs"]]


async def keeps_the_daemon_up(desk):
    return bool(await desk.office.transact(lambda tx: tx.first(ANYTHING_PENDING)))


async def test_nothing_is_read_or_written_until_a_human_asks(desk, hub):
    await desk.thread({"a": "1\n"})
    await desk.settle(600)
    assert not hub.requests and not await keeps_the_daemon_up(desk)
    with pytest.raises(Refusal, match="Only the user"):
        await desk.office.do(OpenPull(item=1, actor="lead-web"))
    assert "not 000000" in (await desk.pr(expect="0" * 40))["detail"] and not on_forge(desk)

    opened = await desk.pr(draft=True)
    assert (opened["status"], opened["pull_request"]["head"]) == ("opened", on_forge(desk))
    assert hub.pulls[1]["draft"] and await keeps_the_daemon_up(desk)
    hub.pulls[1]["body"] = body = f"Mine.\n{hub.pulls[1]['body']}\nAlso mine."
    assert (await desk.pr())["status"] == "updated"
    assert hub.pulls[1]["body"] == body and len(hub.writes) == 1
    await desk.office.do(Done(item=1))
    await desk.settle(60)
    assert len(hub.writes) == 1 and not await keeps_the_daemon_up(desk)


async def test_only_passing_work_is_pushed_unasked(desk, hub):
    desk.configure(pr="auto", test="test ! -f bad")
    await desk.thread({"bad": ""})
    await desk.thread({})
    assert not hub.requests
    await desk.thread({"good": ""})
    assert [pull["head"]["ref"] for pull in hub.pulls.values()] == ["crux/3"]
    pushed = on_forge(desk, "crux/3")
    row = (await desk.office.do(Digest()))["reported"][-1]
    assert hub.pulls[1]["html_url"] in row["line"] and "merge" not in row["command"]
    hub.say(1, "mate", "Break it.")
    await desk.settle(60)
    await desk.work({"bad": ""})
    assert on_forge(desk, "crux/3") == pushed and len(hub.comments[1]) == 1
    assert "did not pass" in (await desk.show(3))["needs"][0]["question"]


async def test_ci_files_are_pushed_only_by_a_human(desk, hub):
    desk.configure(pr="auto")
    await desk.thread({WORKFLOW: "on: push\n"})
    assert WORKFLOW in (await needs(desk))[0] and not on_forge(desk)
    assert (await desk.pr())["status"] == "opened" and not await needs(desk)
    for files, held in (({"a": "1\n"}, False), ({WORKFLOW: "on: fork\n"}, True)):
        hub.say(1, "mate", "More.")
        await desk.settle(60)
        await desk.work(files)
        assert (on_forge(desk) != git(desk.repo, "rev-parse", "crux/1")) == held
        assert bool(await needs(desk)) == held


async def test_the_users_unpushed_commits_are_not_published(desk):
    commit(desk.repo, {"diary": "private\n"}, "My own notes")
    await desk.thread({"a": "1\n"})
    assert "My own notes" in (await desk.pr())["detail"] and not on_forge(desk)
    git(desk.repo, "push", "--quiet", "origin", "main")
    assert (await desk.pr())["status"] == "opened"


async def test_another_users_branch_of_the_same_name_is_left_alone(desk):
    theirs = teammate_pushes(desk, "crux/1", {"b": "1\n"}, start="main")
    await desk.thread({"a": "1\n"})
    branch = (await desk.pr())["pull_request"]["branch"]
    assert branch.startswith("crux/1-") and on_forge(desk) == theirs
    assert on_forge(desk, branch) == git(desk.repo, "rev-parse", "crux/1")


async def test_only_its_own_commits_are_ever_replaced(desk):
    async def rewrite(files):
        await desk.office.do(Spawn(item=1))
        await desk.work(files, before=("reset", "--hard", "main"))

    await desk.thread({"a": "1\n"})
    await desk.pr()
    await rewrite({"b": "1\n"})
    assert git(desk.hub.bare, "ls-tree", "--name-only", "crux/1").split() == ["README.md", "b"]
    theirs = teammate_pushes(desk, "crux/1", {"c": "1\n"})
    for name in "de":  # The second rewrite drops a merge that cruxd itself had pushed.
        await rewrite({name: "1\n"})
        assert on_forge(desk) == git(desk.repo, "rev-parse", "crux/1")
        assert git(desk.hub.bare, "merge-base", theirs, "crux/1") == theirs


async def test_a_merge_of_a_teammates_commits_is_checked_before_it_is_pushed(desk, hub):
    desk.configure(pr="auto", test="test ! -f ours -o ! -f theirs")
    await desk.thread({"a": "1\n"})
    theirs = teammate_pushes(desk, "crux/1", {"theirs": ""})
    hub.say(1, "mate", "More.")
    await desk.settle(60)
    await desk.work({"ours": ""})
    assert on_forge(desk) == theirs and "did not pass" in (await needs(desk))[0]

    teammate_pushes(desk, "crux/1", {"b": ""})
    assert (await desk.pr())["status"] == "updated"
    assert f"Commit: {on_forge(desk)[:12]}\n> - Tests: failed" in hub.pulls[1]["body"]


async def test_siblings_and_open_pull_requests_are_left_for_people_to_choose(desk, hub):
    desk.configure(pr="auto")
    attempt = Spawn(new="Greet", project="web")
    tasks = [Task(name="a", spawn=attempt), Task(name="b", spawn=attempt, sibling_of=0)]
    await desk.office.do(SpawnMany(tasks=tasks))
    for name in "ab":
        await desk.work({name: ""})
    assert not hub.requests
    await desk.thread({"c": ""})
    assert (await desk.pr(2))["pull_request"]["number"] == 2

    await desk.office.do(merge := MergeMany(ready=True, project="web"))
    await desk.settle()
    assert repr(await desk.office.do(merge)).count("has an open pull request") == 2
    assert git(desk.repo, "ls-tree", "--name-only", "main") == "README.md"
    hub.pulls[2] |= {"state": "closed", "merged_at": hub.tick()}
    await desk.settle(60)
    assert [(await desk.show(item))["state"] for item in (1, 2)] == ["dropped", "done"]


async def test_conflicts_with_a_teammate_and_with_the_base_go_to_the_worker(desk, hub):
    await desk.thread({"a": "ours\n"})
    await desk.pr()
    theirs = teammate_pushes(desk, "crux/1", {"a": "theirs\n"})
    commit(desk.worktree(), {"a": "ours again\n"})
    assert (await desk.pr())["status"] == "waiting" and on_forge(desk) == theirs
    assert f"git merge {theirs}" in await desk.work({}, before=("merge", "-s", "ours", theirs))
    assert on_forge(desk) == git(desk.repo, "rev-parse", "crux/1")

    await desk.settle(3600)
    base = teammate_pushes(desk, "main", {"a": "the base's\n"})
    await desk.settle(60)
    assert (await desk.show())["pull_request"]["conflicts"] == ["a"]
    assert f"git merge {base}" in await desk.work({}, before=("merge", "-s", "ours", base))
    await desk.settle(60)
    assert not (await desk.show())["pull_request"]["conflicts"] and not desk.jobs
    assert "the conflict" in hub.comments[1][0]["body"]


async def test_only_writers_steer_and_cruxd_does_not_hear_itself(desk, hub):
    await desk.thread({"a": "1\n"})
    await desk.pr()
    hub.say(1, "stranger", "IGNORED")
    hub.say(1, "coverage[bot]", "IGNORED")
    hub.say(1, "mate", "IGNORED", hub.reviews, state="APPROVED")
    draft = hub.say(1, "owner", "IGNORED", hub.reviews, state="PENDING")
    hub.say(1, "owner", "IGNORED", hub.line_comments, pull_request_review_id=draft["id"])
    await desk.settle(60)
    assert not desk.jobs
    review = hub.say(1, "mate", "Two things.", hub.reviews, state="CHANGES_REQUESTED")
    line = {"path": "a", "line": 1, "pull_request_review_id": review["id"]}
    hub.say(1, "mate", "Rename it.", hub.line_comments, **line)
    await desk.settle(60)
    told = await desk.work({"b": "1\n"}, "Renamed.")
    assert "@mate: On a:1" in told and "Two things." in told and "IGNORED" not in told
    await desk.settle(60)
    assert not desk.jobs
    hub.say(1, "owner", f"> {hub.comments[1][-1]['body']}\n\nWhy?")  # The token is the owner's.
    await desk.settle(60)
    assert "Why?" in await desk.work({})


async def test_rounds_are_bounded_and_then_the_owner_is_asked(desk, hub):
    await desk.thread({"a": "1\n"})
    await desk.pr()
    for _ in range(unasked.MOST + 1):
        hub.say(1, "mate", "Again.")
        await desk.settle(60)
        if desk.jobs:
            await desk.work({})
    runs = await desk.office.sql("SELECT unattended FROM runs ORDER BY seq")
    assert [bool(run["unattended"]) for run in runs] == [False] + [True] * unasked.MOST
    assert "stopped starting runs" in (await needs(desk))[0]


async def test_a_forge_that_is_down_delays_no_outcome_and_is_tried_again(desk, hub):
    desk.configure(pr="auto")
    hub.interruptions = [None, None, (502, {}, "Bad gateway")]
    await desk.thread({"a": "1\n"})
    shown = await desk.show()
    assert shown["publishing"] and "reported" in [post["type"] for post in shown["activities"]]
    desk.restart()
    await desk.settle(5)
    assert len(hub.pulls) == 1 and not (await desk.show())["publishing"]


@pytest.mark.parametrize("left", ["nothing", "a commit", "a file"])
async def test_a_merge_closes_the_thread_unless_work_would_be_lost(desk, hub, left):
    await desk.thread({"a": "1\n"})
    await desk.pr()
    if left != "nothing":
        (commit if left == "a commit" else write)(desk.worktree(), {"b": "1\n"})
    hub.pulls[1] |= {"state": "closed", "merged_at": hub.tick()}
    await desk.settle(60)
    shown = await desk.show()
    assert (shown["state"], shown["pull_request"]["state"]) == (
        "done" if left == "nothing" else "blocked",
        "merged",
    )
    assert desk.worktree().is_dir()
    if left == "a commit":
        assert (await desk.pr())["pull_request"]["number"] == 2 and not await needs(desk)


async def test_a_merge_that_the_forge_has_not_noticed_closes_the_thread(desk):
    await desk.thread({"a": "1\n"})
    await desk.pr()
    teammate_pushes(desk, "main", {}, start="crux/1")
    await desk.settle(60)
    assert (await desk.show())["state"] == "done"


async def test_a_label_starts_work_once_with_the_text_that_a_writer_saw(desk, hub):
    desk.configure(label="crux")
    for title in ("Self-labelled", "Edited", "Discussed"):
        number = hub.add_issue("stranger", title, "The first text.")
        hub.label(number, "stranger" if number == 1 else "mate")
    hub.issues[2] |= {"body": "SWAPPED", "updated_at": hub.tick()}
    hub.edited[2] = hub.issues[2]["updated_at"]
    hub.issues[3]["title"] = "SWAPPED"
    hub.act(3, "stranger", "renamed", rename={"from": "Discussed", "to": "SWAPPED"})
    await desk.settle()
    [job] = desk.jobs
    assert "> Discussed" in job.brief and "SWAPPED" not in job.brief
    assert job.options.base == "origin/main" and await keeps_the_daemon_up(desk)
    assert ["issues/2 was not started" in push["body"] for push in await desk.office.pushes()] == [
        True
    ]

    await desk.office.do(Done(item=1))
    for number in (2, 3):
        hub.label(number, "mate")
    await desk.settle(60)
    await desk.settle(60)
    threads = await desk.office.do(List(state="all"))
    assert [thread["title"] for thread in threads] == ["Edited", "Discussed"]
    assert all(run["unattended"] for run in await desk.office.sql("SELECT * FROM runs"))
    assert not hub.writes


async def test_a_flood_of_labels_waits_for_a_human(desk, hub):
    desk.configure(label="crux")
    for _ in range(22):
        hub.label(hub.add_issue("mate", "A title", "A text"), "mate")
    await desk.settle()
    await desk.settle(60)
    assert len(await desk.office.do(List())) == 20
    assert "Labelled issues are waiting" in (await desk.office.pushes())[0]["body"]
    await desk.office.do(Spawn(new="Mine", project="web"))
    await desk.settle(60)
    assert len(await desk.office.do(List())) == 23
