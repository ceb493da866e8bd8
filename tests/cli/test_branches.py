"""`diff` and `gc`, through the real CLI and daemon, on real repositories."""

import subprocess
import time
from pathlib import Path

import pytest

from tests.support.crashes import kill_daemon
from tests.support.repos import commit, git, make_repo, write
from tests.support.world import until

COMMIT = "touch $CRUX_ITEM.txt && git add -A && git commit -qm Work"


@pytest.fixture
def repo(world):
    return make_repo(world.cwd, {"README.md": "hello\n", "dos.txt": "a\r\n"})


def worked(world, command, flags=()):
    return world.wait(world.spawn(f"sh({command!r})", "report()", flags=flags))


def test_diff_is_a_patch_of_the_threads_own_work_committed_or_not(world, repo):
    tree = Path(
        worked(world, f"{COMMIT}; printf 'b\\r\\n' >> dos.txt; echo new > loose")["workdir"]
    )
    commit(repo, {"later.txt": "not the thread's\n"})
    patch = world.start("diff", 1).stdout.buffer.read()
    subprocess.run(["git", "apply"], cwd=repo, input=patch, check=True)
    assert git(repo, "status", "--porcelain") == " M dos.txt\n?? 1.txt\n?? loose"
    assert (repo / "dos.txt").read_bytes() == (tree / "dos.txt").read_bytes()
    write(tree, {"huge.txt": "line\n" * 300_000})
    assert "Only the start" in world.crux("diff", 1).stderr
    assert "changed nothing" in world.crux("diff", worked(world, "true")["item"]).stderr


def test_gc_removes_only_what_is_closed_clean_and_merged(world, repo):
    commands = [COMMIT, COMMIT, "touch loose", "echo edit >> README.md", "true"]
    trees = [Path(worked(world, command)["workdir"]) for command in commands]
    write(repo, {"README.md": "the user's edit\n", "mine": "untracked\n"})
    world.crux("merge", 1)
    for item in (1, 2, 3, 4):
        world.crux("done", item)
    refs = git(repo, "for-each-ref")
    planned = world.json("gc", "--dry-run")
    assert all(tree.exists() for tree in trees)
    assert world.json("gc") == planned
    assert [tree["kept"] for tree in planned["worktrees"]] == [
        None,
        "it has 1 unmerged commit",
        *["it has uncommitted changes"] * 2,
        "#5 is open",
    ]
    assert [tree.exists() for tree in trees] == [False, True, True, True, True]
    assert git(repo, "for-each-ref") == refs
    assert git(repo, "status", "--porcelain") == " M README.md\n?? mine"
    assert "1.txt" in world.crux("diff", 1, "--stat").stdout
    world.crux("spawn", 1, "--reopen", "--brief", "-", input="Look again.")
    assert world.wait(1)["ending"] == "reported" and (trees[0] / "1.txt").exists()


def test_gc_keeps_the_run_folders_that_a_resume_or_a_long_report_needs(world, repo):
    (inner := repo / "inner").mkdir()
    world.crux("supervise", "--new", ">>> report(os.getcwd())", cwd=inner)
    long = world.wait(world.spawn("report('word ' * 120_000)"))
    plain = worked(world, "true")
    for outcome in (long, plain):
        world.crux("done", outcome["item"])
    assert world.json("gc")["runs_removed"] == 0
    swept = world.json("gc", "--keep", "0")
    assert (swept["runs_removed"], swept["reports"]) == (1, [long["report_path"]])
    assert not (world.state / "runs/delivered" / plain["run"]).exists()
    assert Path(long["report_path"]).read_text().count("word") == 120_000
    world.crux("spawn", 1, "--resume")
    assert world.wait(1)["report"] == str(inner)


def test_gc_finishes_a_removal_that_was_cut_short(world, repo):
    tree = Path(worked(world, "true")["workdir"])
    world.crux("done", 1)
    tree.rename(tree.with_name(".1.removing"))
    world.crux("gc")
    assert list(tree.parent.iterdir()) == []
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_gc_takes_squashed_and_dropped_work_and_names_ignored_files(world, repo):
    commit(repo, {".gitignore": "*.db\ndeps/\n"})
    world.configure(projects={"web": {"setup": "mkdir deps; touch deps/made"}})
    commands = [COMMIT, f"{COMMIT}; echo kept >loose", "touch scraped.db deps/found"]
    trees = [Path(worked(world, command)["workdir"]) for command in commands]
    git(repo, "merge", "--squash", "crux/1")
    commit(repo, {})
    commit(repo, {"1.txt": "changed since\n"})
    world.crux("done", 1)
    world.crux("done", 2, "--drop")
    world.crux("done", 3)
    assert "did not make: deps/found, scraped.db" in world.crux("gc").stdout
    assert [tree.exists() for tree in trees] == [False, False, True]
    assert git(repo, "show", "refs/crux/2/dropped:loose") == "kept"
    assert "removed, with its ignored files deps/found" in world.crux("gc", "--ignored").stdout
    assert not trees[2].exists()


def test_gc_keeps_what_its_server_does_not_know(world, repo):
    first, second = (worked(world, "true") for _ in range(2))
    world.crux("daemon", "--stop")
    world.configure(server={"database": str(world.home / "another.db")})
    world.crux("done", world.json("push", "Another thread with the same number.")["id"])
    swept = world.json("gc", "--keep", "0")
    assert all("does not know" in tree["kept"] for tree in swept["worktrees"])
    assert Path(first["workdir"]).exists() and Path(second["workdir"]).exists()
    assert swept["runs_removed"] == 0


def test_restarts_prolong_neither_the_wait_for_git_nor_that_for_a_stubborn_child(world, repo):
    commit(repo, {".gitattributes": "slow filter=slow\n"})
    git(repo, "config", "filter.slow.clean", "until [ -e ~/go ]; do sleep 0.05; done; cat")
    work = "echo work >slow; trap '' TERM; setsid sleep 600 >/dev/null 2>&1 &"
    item = world.spawn(f"os.system({work!r})", "report()")
    for _ in range(15):
        time.sleep(1.5)
        if world.endings(item):
            break
        kill_daemon(world)
        world.crux("ps")
    assert world.endings(item) == ["reported"]
    (world.home / "go").touch()
    later = until(lambda: not (now := world.wait(item))["git_pending"] and now)
    assert git(repo, "show", f"{later['snapshot']}:slow") == "work"


def test_an_outcome_does_not_wait_for_git_and_the_facts_follow_a_restart(world, repo):
    commit(repo, {".gitattributes": "slow filter=slow\n"})
    git(repo, "config", "filter.slow.clean", "until [ -e ~/go ]; do sleep 0.05; done; cat")
    outcome = worked(world, "echo work >slow")
    assert outcome["git_pending"] and "not known yet" in outcome["note"]
    world.crux("daemon", "--stop")
    (world.home / "go").touch()
    later = until(lambda: not (now := world.wait(1))["git_pending"] and now)
    assert git(repo, "show", f"{later['snapshot']}:slow") == "work"
    assert later["snapshot"] in world.crux("show", 1).stdout
    assert world.endings(1) == ["reported"]
