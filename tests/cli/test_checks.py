"""Checks, standings and merging several threads, through the real CLI and daemon."""

import signal
from pathlib import Path

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support.repos import commit, git, make_repo
from tests.support.world import AGENT, script, until

GREEN = (
    "test ! -e broken && ! { test -e fire && test -e petrol; } || { echo FAILED: fire; exit 1; }"
)
# While the file `hold` exists, a test says that it has begun, and waits.
HELD = "while test -e {0}/hold; do touch {0}/testing; sleep 0.05; done; sh check.sh"


@pytest.fixture
def repo(world):
    repo = make_repo(world.cwd, {"shared": "start\n", "check.sh": GREEN})
    (signals := world.home / "signals").mkdir()
    world.configure(projects={"web": {"repo": repo, "test": HELD.format(signals)}})
    return repo


def work(command):
    return f"sh({command + ' && git add -A && git commit -qm Work'!r})", "report()"


def checked(world, item):
    return world.json("wait", item, "--checked", status=None)["checks"]


def standings(world):
    rows = world.json("list", "--state", "all")
    return {row["id"]: row["checks"]["standing"] for row in rows}


def kill_during_a_test(world, how=signal.SIGKILL):
    world.marked("signals/testing")
    (daemon := world.daemon()).send(how)
    until(lambda: not daemon.alive() and "sleep" not in world.programs())
    (world.home / "signals/hold").unlink()


def test_a_night_of_ten_tasks_with_two_kills_leaves_main_green_at_every_step(world, repo):
    shift = Path(__file__).parents[1] / "support/night_shift.py"
    world.configure(worker={"command": [*AGENT, shift], "fix_rounds": 2})
    if not bubblewrap.trouble():
        folders = {"read": [shift.parent], "write": [world.home / "signals"]}
        world.configure(worker={"sandbox": True, **folders})
    (world.home / "signals/hold").touch()
    world.crux("ps")
    for number in range(1, 11):
        world.api("POST", "/api/runs", new=f"Task {number}.", project="web")
    kill_during_a_test(world)
    found = {item: checked(world, item) for item in (4, 3)}
    for item in range(1, 11):
        assert world.api("GET", f"/api/items/{item}/checks?wait=100")["checks"]["settled"]
    assert (found[3]["tests"], found[4]["tests"], found[4]["rounds"]) == ("passed", "failed", 2)
    assert "FAILED: fire" in (world.home / "signals/heard-3").read_text()

    page = world.json("digest")
    rows = {row["item"]: row for row in page["reported"]}
    assert page["summary"].startswith("10 reported (9 ready, 1 failing)")
    assert [item for item, row in rows.items() if "merge" not in row["command"]] == [4]
    assert rows[4]["checks"]["summary"] == "Tests failed: FAILED: fire"
    assert rows[4]["line"] == "Done, and all the tests pass."
    assert {n: row["checks"]["clashes"] for n, row in rows.items() if row["checks"]["clashes"]} == {
        1: [2],
        2: [1],
    }
    assert page["spend"]["runs"] == 13
    assert "ready, conflicts with #2" in world.crux("list").stdout

    (world.home / "signals/testing").unlink()
    (world.home / "signals/hold").touch()
    merging = world.start("merge", "--ready", "--close")
    kill_during_a_test(world)
    said = merging.communicate(timeout=120)[0]
    assert merging.returncode == 2 and said.count("gone back to its worker") == 2, said
    assert "#2: crux/2 was not merged into main. Conflicts in shared." in said
    assert "#6: crux/6 was not merged into main. The project's test" in said
    for item in (2, 6):
        world.wait(item)
    again = world.json("merge", "--ready", "--close")
    assert [(r["item"], r["status"]) for r in again["results"]] == [(2, "merged"), (6, "merged")]

    assert standings(world) == dict.fromkeys(range(1, 11), "merged") | {4: "failing"}
    assert [row["id"] for row in world.json("list")] == [4]
    assert (repo / "shared").read_text() == "both\n" and git(repo, "status", "--short") == ""
    for was in git(repo, "reflog", "--format=%H", "main").split():
        names = set(git(repo, "ls-tree", "--name-only", was).split())
        assert "broken" not in names and not {"fire", "petrol"} <= names


def test_a_daemon_that_is_stopped_during_a_check_blames_nothing_and_checks_again(world, repo):
    (world.home / "signals/hold").touch()
    item = world.spawn(*work("touch one"))
    kill_during_a_test(world, signal.SIGTERM)
    assert checked(world, item)["standing"] == "ready"
    posts = [post["text"] for post in world.json("show", item)["activities"]]
    assert not [text for text in posts if "did not pass" in text or "not be checked" in text]


def test_standings_follow_what_the_user_does_in_git(world, repo):
    first, second = world.spawn(*work("echo 1 > shared")), world.spawn(*work("echo 2 > shared"))
    third = world.spawn(*work("touch petrol"))
    assert [checked(world, item)["tests"] for item in (first, second, third)] == ["passed"] * 3
    git(repo, "merge", "--squash", f"crux/{first}")
    commit(repo, {"fire": ""})
    assert standings(world) == {first: "merged", second: "conflict", third: "ready"}
    assert f"cruxd merge {first}" not in world.crux("digest").stdout
    until(lambda: standings(world)[third] == "failing")  # the digest had it tested on the new main
    worktree = world.json("show", third)["workdir"]
    head = commit(worktree, {"petrol": None, "water": ""})
    assert {key: checked(world, third)[key] for key in ("head", "standing")} == {
        "head": head,
        "standing": "ready",
    }
    assert "not 0000000" in world.refused("merge", third, "--expect", "0000000")
    assert world.json("diff", third)["head"] == head
    assert world.json("merge", third, "--expect", head, "--squash")["status"] == "merged"
    world.crux("done", second, "--drop")
    assert "was dropped" in world.refused("merge", second)
    assert standings(world) == {first: "merged", second: "dropped", third: "merged"}


def test_after_starts_from_uncommitted_files_that_are_never_merged(world, repo):
    first = world.spawn(work("touch one")[0], "sh('echo secret > id_rsa')", "report()")
    then = "sh('cp id_rsa ~/seen && touch two && git add two && git commit -qm Two')", "report()"
    second = world.spawn(*then, flags=("--after", first))
    world.wait(second)
    shown = world.json("diff", second)
    assert ([f["path"] for f in shown["files"]], shown["left_out"]) == (["one", "two"], ["id_rsa"])
    assert f"Work (#{first})" in world.crux("diff", second).stderr
    world.crux("done", first, "--drop")
    assert f"#{first}, which was dropped" in world.refused("merge", second)
    assert standings(world)[second] == "failing"
    world.crux("accept", first, "--reopen")
    assert "id_rsa" in world.crux("merge", second, "--close").stdout
    thread = world.json("show", second)
    assert "id_rsa" in next(p["text"] for p in thread["activities"] if p["type"] == "merged")
    world.crux("gc")
    assert Path(thread["workdir"], "id_rsa").exists()
    assert git(repo, "log", "--format=%h", "main", "--", "id_rsa") == ""
    assert world.marked("seen") == "secret\n"


def test_a_thread_goes_back_to_the_branch_where_it_was_spawned(world, repo):
    git(repo, "worktree", "add", "-b", "dev", stage := world.home / "stage")
    commit(stage, {"unfinished": ""})
    item = world.json("spawn", "--new", script(*work("touch own")), cwd=stage)["item"]
    assert checked(world, item)["into"] == "dev"
    assert "--into" in world.refused("merge", item)
    assert world.json("merge", item, cwd=stage)["into"] == "dev"
    assert (stage / "own").exists() and not (repo / "unfinished").exists()


def test_a_slug_is_taken_wherever_a_number_is(world, repo):
    item = world.json("change", "add", "login", script(*work("touch login")))["item"]
    world.crux("spawn", "login")
    assert checked(world, "login")["tests"] == "passed"
    assert [e["gate"] for e in world.json("change", "show", "login")["evidence"]] == ["tests"]
    assert world.json("diff", "login")["item"] == world.api("GET", "/api/items/login")["id"] == item
    assert "review: nobody has reviewed" in world.refused("merge", "login")
    assert "is not a thread" in world.refused("show", "logout")


def test_the_diff_of_a_huge_file_does_not_grow_the_daemon(world, repo):
    item = world.spawn(
        *work("for n in 1 2 3 4 5 6 7 8; do yes $n$(seq -s, 300) | head -c 5M > $n.csv; done")
    )
    checked(world, item)
    status = Path(f"/proc/{world.daemon().pid}/status")

    def peak():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) >> 10

    before = peak()
    assert world.json("diff", item)["cut"]
    assert peak() - before < 25
