"""However the exchange of commits is cut short, repeating it loses none of either side's."""

import itertools
import subprocess

import pytest

from cruxd.host.branches import own_git
from cruxd.host.branches.making.worktrees import ensure
from cruxd.host.branches.survey import of_worktree
from cruxd.system import children
from cruxd.system.sandbox import bubblewrap
from tests.support.repos import commit, git, make_repo, no_machine_config  # noqa: F401

pytestmark = pytest.mark.skipif(bool(bubblewrap.trouble()), reason="bubblewrap cannot be used here")


class Killed(BaseException):
    pass


def as_worker(path, script):
    command = children.Command(["sh", "-ec", script], path, {"PATH": "/usr/bin:/bin", "HOME": "/h"})
    confined = bubblewrap.offline(command, own_git.enter(path))
    done = subprocess.run(confined.argv, env=confined.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def is_cut_short(monkeypatch, step, work):
    """Does the work, and kills it before its program number `step`, if it gets that far."""
    count, run = itertools.count(), children.run

    def until_then(*args, **options):
        if next(count) == step:
            raise Killed
        return run(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(children, "run", until_then)
        try:
            work()
        except Killed:
            return True
    return False


def test_a_kill_at_any_step_of_an_ending_is_made_good_by_the_next_run(tmp_path, monkeypatch):
    for step in itertools.count():
        repo = make_repo(tmp_path / f"{step}/repo", {"a": "1\n", "b": "1\n"})
        ensure(repo, path := tmp_path / f"{step}/7", "crux/7", None, ours=False)
        as_worker(path, "echo 2 >a; git commit -qam theirs; touch loose")
        git(repo, "switch", "-q", "--ignore-other-worktrees", "crux/7")
        commit(repo, {"b": "3\n", "c": "4\n"}, "mine")
        git(repo, "switch", "-q", "main")

        def end_and_start_again(path=path):
            of_worktree(path, None, "refs/crux/7/1")
            own_git.enter(path)

        cut = is_cut_short(monkeypatch, step, end_and_start_again)
        assert as_worker(path, "cat a b c; git status -s") == ["2", "3", "4", "??", "loose"], step
        assert git(path, "status", "-sb") == "## crux/7\n?? loose", step
        assert git(repo, "rev-list", "--count", "crux/7") == "4", step
        if not cut:
            break
    assert step > 20


def test_a_kill_at_any_step_of_a_fresh_start_keeps_the_old_attempt(tmp_path, monkeypatch):
    for step in itertools.count():
        repo = make_repo(tmp_path / f"{step}/repo", {"a": "1\n"})
        ensure(repo, path := tmp_path / f"{step}/7", "crux/7", None, ours=False)
        as_worker(path, "echo 2 >a; git commit -qam old; echo 3 >loose")

        def afresh(repo=repo, path=path):
            ensure(repo, path, "crux/7", None, ours=True, attempt="abc")

        cut = is_cut_short(monkeypatch, step, afresh)
        afresh()
        assert git(path, "status", "-sb") == "## crux/7" and (path / "a").read_text() == "1\n", step
        old = [git(repo, "show", f"refs/crux/7/attempt-1:{name}") for name in ("a", "loose")]
        assert old == ["2", "3"], step
        if not cut:
            break
