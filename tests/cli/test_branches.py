"""`diff` and `gc`, through the real CLI and daemon, on real repositories."""

import subprocess
from pathlib import Path

import pytest

from tests.support.repos import commit, git, make_repo, write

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
