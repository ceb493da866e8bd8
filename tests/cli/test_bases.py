"""Where a thread starts: `--base`, `projects.X.base`, `--after` and `--fresh`."""

from pathlib import Path

import pytest

from cruxd.host.branches.repository import Repository
from tests.support.repos import commit, git, make_repo
from tests.support.world import script

LIST = "report(' '.join(sorted(n for n in os.listdir() if n[0] != '.')))"


@pytest.fixture
def repo(world):
    return make_repo(world.cwd, {"a": "a\n", ".gitignore": "*.log\n"})


def seen(world, *flags):
    return world.wait(world.spawn(LIST, flags=flags))["report"]


def test_a_base_is_any_commit_and_a_remotes_branch_is_fetched_first(world, repo):
    git(world.home, "clone", "-q", repo, remote := world.home / "remote")
    git(repo, "remote", "add", "origin", remote)
    git(remote, "config", "include.path", repo / ".git/config")
    commit(repo, {"local": ""})
    commit(remote, {"far": ""})
    assert seen(world, "--base", "HEAD~1") == "a"
    assert seen(world, "--base", "origin/main") == "a far"
    world.configure(projects={"web": {"base": "origin/main"}})
    commit(remote, {"newer": ""})
    assert seen(world) == "a far newer"
    git(repo, "branch", "release")
    assert seen(world, "--base", "release") == "a local"
    trunks = [Repository(repo).origin(f"crux/{item}").trunk for item in (1, 2, 3, 4)]
    assert trunks == ["main", "main", "main", "release"]
    for base, words in [
        ("nope", "no commit"),
        ("origin/nope", "no branch"),
        ("--all", "no commit"),
    ]:
        assert words in world.refused("spawn", "--new", "x", f"--base={base}")
    assert "--fresh" in world.refused("spawn", 1, "--base", "main")
    assert "in place" in world.refused("spawn", "--new", "x", "--base", "main", "--in-place")


def test_a_thread_that_comes_after_uncommitted_files_gets_them_uncommitted(world, repo):
    first = world.wait(world.spawn("sh('touch one; git add .; git commit -qm 1; touch key')", LIST))
    second = world.wait(world.spawn(LIST, flags=["--base", first["snapshot"]]))
    assert (second["report"], second["base"]) == ("a key one", first["head"])
    assert git(second["workdir"], "status", "-s") == "?? key"


def test_a_fresh_start_keeps_the_old_attempt_and_happens_only_once(world, repo):
    work = "sh('touch one; git add .; git commit -qm 1; touch loose data.log')"
    first = world.wait(world.spawn(work, LIST))
    commit(repo, {"later": ""})
    asks = "sh('touch two'); crux('need', '--kind', 'decide', '>>> ' + " + repr(LIST) + ")"
    world.crux("spawn", 1, "--fresh", "--brief", "-", input=script(LIST, asks))
    assert world.wait(1)["report"] == "a"
    assert git(repo, "rev-parse", "refs/crux/1/attempt-1^") == first["head"]
    assert git(repo, "show", "refs/crux/1/attempt-1:loose") == ""
    assert Path(first["workdir"] + ".attempt-1/data.log").exists()
    world.crux("say", 1, "Go on.")
    assert world.wait(1)["ending"] == "reported" and Path(first["workdir"], "two").exists()
    world.crux("spawn", 1, "--fresh", "--base", "main", "--brief", "-", input=script(LIST))
    assert world.wait(1)["report"] == "a later"
    assert git(repo, "show", "refs/crux/1/attempt-2:two") == ""
    world.crux("done", 1)
    assert [tree["kept"] for tree in world.json("gc", "--ignored")["worktrees"]] == [None] * 3
    assert len(git(repo, "worktree", "list").splitlines()) == 1
