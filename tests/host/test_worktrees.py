import fcntl
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cruxd.host.branches import removal
from cruxd.host.branches.making.worktrees import detached, ensure, setup_marker
from cruxd.host.branches.survey import Survey, in_place, of_worktree
from cruxd.system.errors import Refusal
from tests.support.repos import (
    commit,
    empty_repo,
    git,
    make_repo,
    no_machine_config,  # noqa: F401
    write,
)

BRANCH, REF = "crux/7", "refs/crux/7/1"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my repo", {"a": "1\n2\n", "z": "z\n", ".gitignore": "*.log\n"})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state dir/7"


@pytest.fixture
def base(repo, path):
    return ensure(repo, path, BRANCH, None, ours=False)


def run_python(code, *args):
    prelude = "import os, sys; from pathlib import Path\n"
    prelude += "from cruxd.host.branches.making.worktrees import *\n"
    prelude += "from cruxd.host.branches.removal import remove\n"
    return subprocess.run([sys.executable, "-c", prelude + code, *args]).returncode


def remove(*args, **options):
    return removal.remove(*args, **options).kept


def worktree_count(repo):
    return len(git(repo, "worktree", "list").splitlines())


def test_eight_worktrees_made_at_once_all_succeed(repo, tmp_path):
    git(repo, "config", "branch.autoSetupMerge", "always")
    paths = [tmp_path / str(n) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        bases = set(
            pool.map(lambda p: ensure(repo, p, f"crux/{p.name}", "main", ours=False), paths)
        )
    assert bases == {git(repo, "rev-parse", "main")}
    for path in paths:
        assert git(path, "status", "--short", "--branch") == f"## crux/{path.name}"
    assert git(repo, "status", "--short", "--ignored") == ""


def test_a_repeated_call_gives_the_first_base_though_the_repository_moved(repo, path, base):
    commit(repo, {"b": ""})
    assert ensure(repo, path, BRANCH, None, ours=False) == base
    write(path, {"new": "work"})
    assert ensure(repo, path, BRANCH, None, ours=True) == base
    assert (path / "new").read_text() == "work"


def test_a_detached_head_is_a_base(repo, path):
    git(repo, "checkout", "--detach")
    at = commit(repo, {"b": ""})
    assert ensure(repo, path, BRANCH, None, ours=False) == at == git(path, "rev-parse", "HEAD")


KILLED_ENSURE = """
os.environ["CALLER"] = str(os.getpid())
ensure(Path(sys.argv[1]), Path(sys.argv[2]), "crux/7", None, ours=False)
"""


def test_a_kill_in_the_middle_of_the_checkout_is_made_good(repo, path):
    base = commit(repo, {".gitattributes": "z filter=kill\n"})
    git(repo, "config", "filter.kill.smudge", "kill -9 $CALLER 0")  # 0 is git's own group
    assert run_python(KILLED_ENSURE, repo, path) == -signal.SIGKILL
    assert (path / ".git").exists() and not (path / "z").exists()
    git(repo, "config", "--unset", "filter.kill.smudge")
    assert ensure(repo, path, BRANCH, None, ours=False) == base
    assert git(path, "status", "--short") == ""
    assert worktree_count(repo) == 2


def test_a_git_that_outlives_its_caller_keeps_the_lock(repo, path, tmp_path):
    os.mkfifo(go := tmp_path / "go")
    commit(repo, {".gitattributes": "z filter=kill\n"})
    git(repo, "config", "filter.kill.smudge", f"kill -9 $CALLER; cat '{go}' -")
    assert run_python(KILLED_ENSURE, repo, path) == -signal.SIGKILL
    git(repo, "config", "--unset", "filter.kill.smudge")
    try:
        with (repo / ".git/cruxd/crux%2F7.lock").open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        go.write_text("")
    ensure(repo, path, BRANCH, None, ours=False)
    assert git(path, "status", "--short") == ""


def test_a_folder_deleted_by_hand_returns_with_all_that_git_knew(repo, path, base, tmp_path):
    git(repo, "worktree", "add", tmp_path / "unmounted")
    shutil.rmtree(tmp_path / "unmounted")
    setup_marker(path).touch()
    git(path, "checkout", "--detach")
    at = commit(path, {"b": "on no branch"})
    write(path, {"staged": "work"})
    git(path, "add", "staged")
    shutil.rmtree(path)
    assert ensure(repo, path, BRANCH, None, ours=True) == base
    assert (git(path, "rev-parse", "HEAD"), git(path, "status", "--short")) == (at, "A  staged")
    assert not setup_marker(path).exists()
    assert "unmounted" in git(repo, "worktree", "list")


def test_a_thread_goes_on_with_its_branch_after_gc(repo, path, base):
    at = commit(path, {"b": ""})
    setup_marker(path).touch()
    git(repo, "merge", BRANCH)
    assert remove(repo, path, BRANCH) is None
    assert ensure(repo, path, BRANCH, None, ours=True) == base
    assert git(path, "rev-parse", "HEAD") == at
    assert not setup_marker(path).exists()


def test_a_strangers_branch_is_refused_every_time(repo, path):
    git(repo, "branch", BRANCH)
    for _ in range(2):
        with pytest.raises(Refusal, match="git branch -m crux/7"):
            ensure(repo, path, BRANCH, None, ours=False)


@pytest.mark.parametrize("leave", [commit, write])
def test_an_older_databases_work_is_refused_with_a_command_that_helps(repo, path, base, leave):
    setup_marker(path).touch()
    leave(path, {"old": "work"})
    with pytest.raises(Refusal, match="older database") as refusal:
        ensure(repo, path, BRANCH, None, ours=False)
    subprocess.run(str(refusal.value).split("`")[1], shell=True, cwd=repo, check=True)
    ensure(repo, path, BRANCH, None, ours=False)
    assert not (path / "old").exists()
    assert (path.with_name("7-old") / "old").read_text() == "work"


def test_files_in_the_way_are_left_alone(repo, path):
    write(path, {"mine": "work"})
    for ours in (False, True):
        with pytest.raises(Refusal, match="not a worktree"):
            ensure(repo, path, BRANCH, None, ours=ours)
    assert "not a linked worktree" in remove(repo, path, BRANCH)
    assert "not a linked worktree" in remove(repo, repo, BRANCH)
    assert (path / "mine").read_text() == "work"


def test_a_failed_attempt_gives_no_right_to_files_put_there_later(repo, path):
    git(repo, "branch", "crux")
    with pytest.raises(Refusal, match="refs/heads/crux' exists"):
        ensure(repo, path, BRANCH, None, ours=False)
    write(path, {"mine": "work"})
    with pytest.raises(Refusal, match="not a worktree"):
        ensure(repo, path, BRANCH, None, ours=False)


def test_an_unusable_repository_gets_a_clear_message(repo, path, tmp_path):
    (repo / "plain").mkdir()
    for where, words in [
        (empty_repo(tmp_path / "new"), "no commits"),
        (tmp_path / "deleted", "is gone"),
        (repo / "plain", "not a git repository"),
    ]:
        with pytest.raises(Refusal, match=words):
            ensure(where, path, BRANCH, None, ours=False)


@pytest.mark.parametrize("name", ["nope", "--all", "-", "^HEAD", "HEAD..HEAD", "a\0", "", "f" * 40])
def test_an_unknown_base_is_refused_and_never_an_option(repo, path, name):
    with pytest.raises(Refusal, match="no commit or branch"):
        ensure(repo, path, BRANCH, name, ours=False)
    assert not path.exists()


def test_a_snapshot_has_all_the_work_and_disturbs_nothing(repo, path, base):
    at = commit(path, {"b": "b\n"})
    write(path, {"a": "1\n3\n", "z": None, "dir/né w": "n\n", "run.log": "noise\n"})
    git(path, "add", "a")
    empty_repo(path / "nested")
    git(repo, "config", "--remove-section", "user")
    git(repo, "config", "user.useConfigOnly", "true")
    git(repo, "config", "status.showUntrackedFiles", "no")
    index = setup_marker(path).with_name("index")
    write(repo / ".git", {f"{REF}.lock": "", index.with_suffix(".lock"): ""})
    before = index.read_bytes(), git(path, "--no-optional-locks", "status", "-suall")
    assert of_worktree(path, base, REF) == Survey(
        BRANCH, at, True, "4 files, +3 -2", REF, ("nested/ (a repository of its own)",)
    )
    assert git(repo, "diff", "--name-only", "-z", at, REF) == "a\0dir/né w\0z\0"
    assert (index.read_bytes(), git(path, "--no-optional-locks", "status", "-suall")) == before


def test_a_snapshot_works_in_the_middle_of_a_merge(repo, path, base):
    commit(repo, {"a": "theirs\n"})
    commit(path, {"a": "ours\n"})
    with pytest.raises(AssertionError, match="CONFLICT"):
        git(path, "merge", "main")
    assert of_worktree(path, base, REF).snapshot == REF
    assert "<<<<<<<" in git(repo, "show", f"{REF}:a")
    assert git(path, "status", "--short") == "UU a"


def test_work_in_place_is_counted_before_the_first_commit(tmp_path):
    new = empty_repo(tmp_path / "new")
    assert in_place(new, 0) == Survey("main", None, False, "", None)
    write(new, {"a": "a\n"})
    assert in_place(new, 0) == Survey("main", None, True, "1 file, +1 -0", None)


def test_a_survey_survives_a_base_that_is_gone(path, base):
    write(path, {"new": ""})
    assert of_worktree(path, "f" * 40, REF) == Survey(BRANCH, base, True, "", REF)


def test_a_survey_costs_one_process_if_untouched_and_none_outside(
    path, base, tmp_path, monkeypatch
):
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    assert in_place(tmp_path, 0) is None
    assert in_place(path / "gone", 0) is None
    assert of_worktree(path, base, REF) == Survey(BRANCH, base, False, "", None)
    assert trace.read_text().count("built-in") == 1


@pytest.mark.parametrize("catch_up", ["merge", "rebase"])
def test_a_diffstat_leaves_out_what_the_thread_took_in(repo, path, base, catch_up):
    commit(path, {"mine": "m\n"})
    commit(repo, {"theirs": "t\n"})
    git(path, catch_up, "main")
    assert of_worktree(path, base, REF).diffstat == "1 file, +1 -0"


WORK = {
    "untracked": ("touch new", "uncommitted"),
    "edit": ("echo x >a", "uncommitted"),
    "hidden edit": ("git update-index --assume-unchanged a; echo x >a", "changes in a"),
    "commit": ("git commit -qam x --allow-empty; git branch crux/8", "1 unmerged commit"),
    "detached": ("git switch -qd; git commit -qm x --allow-empty", "unmerged"),
    "own branch": ("git switch -qc side; git commit -qm x --allow-empty", "unmerged"),
    "left behind": ("git commit -qm x --allow-empty; git switch -qd main", "unmerged"),
    "staged, folder gone": ('touch new; git add new; rm -r "$PWD"', "staged"),
    "commit, folder gone": ('git switch -qd; git commit -qm x --allow-empty; rm -r "$PWD"', "unm"),
    "locked": ("git worktree lock .", "locked"),
    "nested": ("git clone -q . in; git add in; git commit -qm x; git branch kept", "of its own"),
}


@pytest.mark.parametrize(("script", "reason"), WORK.values(), ids=WORK)
def test_gc_keeps_a_worktree_that_has_work(repo, path, base, script, reason):
    git(repo, "config", "status.showUntrackedFiles", "no")
    subprocess.run(["sh", "-ec", script], cwd=path, check=True)
    files = sorted(path.rglob("*"))
    assert reason in remove(repo, path, BRANCH)
    assert (sorted(path.rglob("*")), worktree_count(repo)) == (files, 2)


def test_gc_keeps_a_worktree_whose_repository_is_gone(repo, path, base):
    shutil.rmtree(repo)
    assert "is gone" in remove(repo, path, BRANCH)
    with pytest.raises(Refusal, match="no longer a worktree"):
        of_worktree(path, base, REF)
    assert (path / "a").exists()


def test_gc_removes_a_merged_worktree_and_keeps_its_refs(repo, path, base):
    write(path, {"b": "", "run.log": ""})
    of_worktree(path, base, REF)
    commit(path, {"b": ""})
    git(repo, "merge", BRANCH)
    refs = git(repo, "show-ref")
    assert "run.log" in remove(repo, path, BRANCH)
    assert remove(repo, path, BRANCH, with_ignored=True, dry_run=True) is None and path.exists()
    assert remove(repo, path, BRANCH, with_ignored=True) is None
    assert remove(repo, path, BRANCH) is None
    assert (os.listdir(path.parent), worktree_count(repo), git(repo, "show-ref")) == ([], 1, refs)


def test_gc_finishes_a_removal_that_was_killed(repo, path, base):
    code = """
import shutil
real = shutil.rmtree
shutil.rmtree = lambda p, **k: os.kill(os.getpid(), 9) if p.exists() else real(p, **k)
remove(Path(sys.argv[1]), Path(sys.argv[2]), "crux/7")
"""
    assert run_python(code, repo, path) == -signal.SIGKILL
    assert remove(repo, path, BRANCH) is None
    assert (os.listdir(path.parent), worktree_count(repo)) == ([], 1)


def test_throwaways_go_even_after_a_kill_but_never_while_in_use(repo, tmp_path):
    write(scratch := tmp_path / "scratch", {"other": ""})
    code = "with detached(Path(sys.argv[1]), 'main', Path(sys.argv[2])): os.kill(os.getpid(), 9)"
    assert run_python(code, repo, scratch) == -signal.SIGKILL
    with detached(repo, "main", scratch) as first:
        with pytest.raises(KeyError), detached(repo, "main", scratch) as second:
            write(second, {"cache/file": ""})
            (second / "cache").chmod(0o500)
            raise KeyError
        assert (first / "a").exists()
    assert (os.listdir(scratch), worktree_count(repo)) == (["other"], 1)


def test_a_throwaway_that_cannot_be_made_is_refused_and_leaves_nothing(repo, tmp_path):
    write(tmp_path, {"file": ""})
    with pytest.raises(Refusal, match="git worktree"), detached(repo, "main", tmp_path / "file"):
        pass
    assert sorted(os.listdir(repo / ".git/cruxd")) == ["throwaways.lock", "worktrees.lock"]
