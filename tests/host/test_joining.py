"""One base is made of the results of several threads, with an old git as well."""

import os
import shutil

import pytest

from cruxd.host.branches.making.joining import joined
from cruxd.host.branches.repository import Repository
from tests.support.repos import git, make_repo, no_machine_config  # noqa: F401


@pytest.mark.parametrize("old_git", [False, True])
def test_results_are_joined_and_one_that_conflicts_is_left_out(tmp_path, monkeypatch, old_git):
    repo, heads = make_repo(tmp_path / "repo", {"a": "0\n", "b": "0\n"}), []
    for name, text in (("a", "1\n"), ("b", "2\n"), ("a", "3\n")):
        git(repo, "checkout", "--quiet", "--detach", "main")
        (repo / name).write_text(text)
        git(repo, "commit", "--quiet", "--all", "--message", "Edit")
        heads.append(git(repo, "rev-parse", "HEAD"))
    if old_git:  # Before 2.38, git takes --write-tree for a usage error.
        refusal = 'case "$*" in *--write-tree*) exit 129; esac'
        (tmp_path / "git").write_text(f'#!/bin/sh\n{refusal}\nexec {shutil.which("git")} "$@"\n')
        (tmp_path / "git").chmod(0o700)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    base = joined(Repository(repo), heads[0], heads[1:])
    assert [git(repo, "show", f"{base}:{name}") for name in "ab"] == ["1", "2"]
