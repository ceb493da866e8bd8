"""A snapshot holds all of a run's work or says what it lacks, and never holds anything else."""

import os
import time

import pytest

from cruxd.host.branches import changes
from cruxd.host.branches.making import spares
from cruxd.host.branches.making.worktrees import ensure
from cruxd.host.branches.survey import in_place, of_worktree
from cruxd.system.errors import Refusal
from tests.support.repos import commit, git, make_repo, no_machine_config, write  # noqa: F401

REF = "refs/crux/7/1"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": "a\n", "dir/b": "b\n"})


@pytest.fixture
def path(repo, tmp_path):
    ensure(repo, path := tmp_path / "trees/7", "crux/7", None, ours=False)
    return path


def saved(repo):
    return set(git(repo, "ls-tree", "-r", "--name-only", REF).split())


def test_what_is_too_large_or_too_many_is_named_and_the_rest_is_saved(repo, path, monkeypatch):
    monkeypatch.setattr(changes, "MOST_FILES", 4)
    write(path, {"core": "", "src/new": "n", "a": "edit"} | {f"build/{n}": "" for n in range(4)})
    os.truncate(path / "core", changes.MOST_IN_A_FILE + 1)
    large, many = of_worktree(path, None, REF).left_out
    assert large == "core (over 20 MB)" and many.startswith("build/2, build/3 (past the limit")
    assert saved(repo) == {"a", "dir/b", "src/new", "build/0", "build/1"}


def test_a_broken_filter_costs_only_its_own_files(repo, path):
    commit(path, {".gitattributes": "*.png filter=gone\n", "old.png": "1"})
    git(repo, "config", "filter.gone.clean", "no-such-program")
    git(repo, "config", "filter.gone.required", "true")
    write(path, {"old.png": "2", "new.png": "n", "code": "hours of work"})
    found = of_worktree(path, None, REF)
    assert found.dirty and found.left_out == ("new.png, old.png (its git filter failed)",)
    assert git(repo, "show", f"{REF}:code") == "hours of work"


def test_files_and_folders_may_trade_places(repo, path):
    write(path, {"a": None, "dir/b": None})
    (path / "dir").rmdir()
    write(path, {"a/inner": "i"})
    (path / "dir").symlink_to(repo / "dir")
    assert of_worktree(path, None, REF).left_out == ()
    assert saved(repo) == {"a/inner", "dir"}


def test_an_enclosing_repo_is_never_taken_for_the_worktree(repo, path, tmp_path):
    make_repo(tmp_path, {".profile": ""})
    write(path, {".git": None, "work": "w"})
    with pytest.raises(Refusal, match="no longer a worktree"):
        of_worktree(path, None, REF)
    assert in_place(path, 0) is None and git(tmp_path, "for-each-ref", "refs/crux") == ""
    ensure(repo, path, "crux/7", None, ours=True)
    assert of_worktree(path, None, REF).diffstat == "1 file, +1 -0"


def test_in_place_only_the_runs_own_changes_count_and_none_is_stored(repo, monkeypatch):
    monkeypatch.setattr("cruxd.host.branches.survey._CLOCK_TICK", 0)
    write(repo, {"id.key": "secret\n", "a": "the user's edit\n"})
    objects, began = git(repo, "count-objects"), (repo / "a").stat().st_ctime + 1e-4
    assert not in_place(repo, began).dirty
    while write(repo, {"new": "1\n2\n"}) or (repo / "new").stat().st_ctime < began:
        time.sleep(0.002)
    assert in_place(repo, began).diffstat == "1 file, +2 -0"
    assert git(repo, "count-objects") == objects


def test_no_hook_runs_when_a_worktree_is_made_or_saved(repo, tmp_path):
    for name in ("post-checkout", "reference-transaction", "post-index-change"):
        write(repo, {f".git/hooks/{name}": f"#!/bin/sh\ntouch {tmp_path}/ran; exit 1\n"})
        (repo / ".git/hooks" / name).chmod(0o755)
    ensure(repo, path := tmp_path / "7", "crux/7", None, ours=False)
    write(path, {"new": ""})
    assert of_worktree(path, None, REF).snapshot == REF and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("later", "is_used"),
    [
        ({"a": "newer\n", "dir/b": None, "c": "c\n"}, True),
        ({".gitattributes": "a eol=crlf"}, False),
    ],
)
def test_a_spare_checkout_becomes_just_what_a_new_one_would_be(repo, tmp_path, later, is_used):
    commit(repo, {"same": "s\n"})
    spares.replenish(repo, spare := tmp_path / "trees" / spares.NAME)
    os.link(spare / "tree/same", tmp_path / "witness")
    commit(repo, later)
    for name in ("trees/7", "elsewhere/8"):
        ensure(repo, tmp_path / name, f"crux/{name[-1]}", None, ours=False)
    first, second = (
        {str(p.relative_to(top)): p.read_bytes() for p in top.rglob("[!.]*") if p.is_file()}
        for top in (tmp_path / "trees/7", tmp_path / "elsewhere/8")
    )
    assert first == second and git(tmp_path / "trees/7", "status", "-sb") == "## crux/7"
    assert (tmp_path / "trees/7/same").samefile(tmp_path / "witness") == is_used
