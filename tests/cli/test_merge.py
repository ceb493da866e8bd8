"""`merge`, through the real CLI and daemon, on real repositories."""

import shutil
import signal
import subprocess

import pytest

from tests.support.repos import commit, git, make_repo, write
from tests.support.world import until


@pytest.fixture
def repo(world):
    return make_repo(world.cwd, {"README.md": "hello\n", "notes.txt": "mine\n"})


def worked(world, command="echo new > new.txt"):
    """The checks are over, so that only a merge runs a test command that is set afterwards."""
    item = world.spawn(f"sh({command + ' && git add -A && git commit -qm Work'!r})", "report()")
    assert world.json("wait", item, "--checked")["ending"] == "reported"
    return item


def project(world, **settings):
    world.configure(projects={"web": {"repo": world.cwd, **settings}})


def merges(world, item):
    return [a for a in world.json("show", item)["activities"] if a["type"] == "merged"]


def test_it_tests_the_merged_result_keeps_the_users_edits_and_records_once(world, repo):
    world.env["SECRET"] = "of the shell that started the daemon"
    item = worked(world)
    commit(repo, {"later.txt": "later\n"})
    write(repo, {"notes.txt": "edited\n", "untracked.txt": "u\n"})
    test = 'cat built new.txt later.txt && test -z "$SECRET" && (setsid sleep 300 &)'
    project(world, setup="touch built", test=test)
    reply = world.json("merge", item)
    assert (reply["status"], reply["tested"]) == ("merged", True)
    assert git(repo, "rev-parse", "main") == reply["commit"]
    assert git(repo, "status", "--porcelain") == " M notes.txt\n?? untracked.txt"
    assert not world.programs() & {"sleep", "sh"}
    assert "already has" in world.crux("merge", item).stdout
    assert len(merges(world, item)) == 1


def test_a_failed_test_a_hung_one_and_a_conflict_each_change_nothing(world, repo):
    item = worked(world, "echo theirs > README.md")
    before = git(repo, "rev-parse", "main")
    project(world, test="echo 3 tests failed; exit 7")
    assert "exit status 7.\n3 tests failed" in world.crux("merge", item, status=2).stdout
    project(world, test="sleep 300", timeout="1s")
    assert "was stopped after 1s" in world.crux("merge", item, status=2).stdout
    assert git(repo, "rev-parse", "main") == before
    ours = commit(repo, {"README.md": "ours\n"})
    assert "Conflicts in README.md" in world.crux("merge", item, status=2).stdout
    assert (git(repo, "rev-parse", "main"), git(repo, "status", "--porcelain")) == (ours, "")
    assert merges(world, item) == []


def test_it_outlasts_a_killed_daemon_whose_test_dies_with_it(world, repo):
    item = worked(world)
    project(world, test="test -e ~/tried || { touch ~/tried; sleep 300; }")
    merging = world.start("merge", item)
    world.marked("tried")
    world.daemon().send(signal.SIGKILL)
    assert merging.wait() == 0, merging.stderr.read()
    until(lambda: "sleep" not in world.programs())
    assert (repo / "new.txt").exists()


def test_a_merge_whose_asker_hung_up_is_recorded_on_a_repeat(world, repo):
    item = worked(world)
    project(world, test="touch ~/testing; until test -e ~/go; do sleep 0.02; done")
    merging = world.start("merge", item)
    world.marked("testing")
    merging.kill()
    (world.home / "go").touch()
    assert world.json("merge", item)["status"] == "already"
    assert len(merges(world, item)) == 1


def test_it_refuses_what_it_cannot_merge_safely(world, repo):
    assert "no branch to merge" in world.refused("merge", world.json("push", "Think.")["id"])
    busy = world.spawn("hang()")
    world.running(busy)
    assert "open run" in world.refused("merge", busy)
    item = worked(world)
    assert "Only the user" in world.refused("merge", item, "--actor", "lead-web")
    write(repo, {"new.txt": "the user's own\n"})
    assert "would overwrite uncommitted files" in world.refused("merge", item)
    assert (repo / "new.txt").read_text() == "the user's own\n"
    git(repo, "switch", "--detach")
    assert "detached HEAD" in world.refused("merge", item)
    assert world.json("merge", item, "--into", "main")["status"] == "merged"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not on PATH")
def test_it_signs_as_the_user_does_and_lands_nothing_if_it_cannot(world, repo):
    item, key = worked(world), world.home / "key"
    for name, value in (
        ("commit.gpgSign", "true"),
        ("gpg.format", "ssh"),
        ("user.signingKey", key),
    ):
        git(repo, "config", name, str(value))
    before = git(repo, "rev-parse", "main")
    assert str(key) in world.refused("merge", item)
    assert git(repo, "rev-parse", "main") == before
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    assert world.json("merge", item)["status"] == "merged"
    assert "SSH SIGNATURE" in git(repo, "cat-file", "commit", "main")


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not on PATH")
def test_lfs_needs_no_hook_and_a_hook_of_the_users_is_named_and_not_run(world, repo):
    git(repo, "lfs", "install", "--local")
    commit(repo, {".gitattributes": "*.bin filter=lfs -text\n"})
    assert "hook" not in world.crux("merge", worked(world, "echo large > a.bin")).stdout
    assert (repo / "a.bin").read_text() == "large\n" != git(repo, "show", "main:a.bin") + "\n"
    with (repo / ".git/hooks/post-merge").open("a") as hook:
        hook.write("touch ran\n")
    assert "post-merge hook was not run" in world.crux("merge", worked(world)).stdout
    assert not (repo / "ran").exists()
