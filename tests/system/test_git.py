import os

import pytest

from cruxd.system import git as system
from cruxd.system.errors import Refusal
from tests.support.repos import empty_repo, git, make_repo, no_machine_config, write  # noqa: F401


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my repo", {"src/a": "a\n", ".gitignore": "*.log\n"})


def test_the_top_is_found_from_below_and_only_inside_a_repository(repo, tmp_path):
    assert system.toplevel(repo / "src") == repo
    assert system.toplevel(repo / "gone") is None
    assert system.toplevel(tmp_path) is None
    assert system.main_checkout(tmp_path) is None


def test_a_linked_worktree_leads_to_its_main_checkout(repo, tmp_path):
    git(repo, "worktree", "add", tmp_path / "linked")
    assert system.main_checkout(tmp_path / "linked/src") == repo
    assert system.main_checkout(repo / "src") == repo


def test_a_worktree_of_a_submodule_leads_to_the_submodule(repo, tmp_path):
    outer = make_repo(tmp_path / "outer")
    git(outer, "-c", "protocol.file.allow=always", "submodule", "add", repo, "sub")
    git(outer / "sub", "worktree", "add", tmp_path / "linked")
    assert system.main_checkout(tmp_path / "linked") == outer / "sub"


def test_a_new_repository_has_no_head_and_a_detached_one_no_branch(repo, tmp_path):
    new = empty_repo(tmp_path / "new")
    assert (system.head(new), system.branch(new)) == (None, "main")
    git(repo, "tag", "main")
    assert system.branch(repo) == "main"
    git(repo, "checkout", "--detach")
    assert (system.head(repo), system.branch(repo)) == (git(repo, "rev-parse", "HEAD"), None)


def test_untracked_files_are_dirt_whatever_the_configuration_and_ignored_ones_are_not(repo):
    git(repo, "config", "status.showUntrackedFiles", "no")
    write(repo, {"run.log": ""})
    assert not system.is_dirty(repo)
    write(repo, {"new": ""})
    assert system.is_dirty(repo / "src")


def test_looking_does_not_rewrite_the_index(repo):
    os.utime(repo / "src/a", (1, 1))
    before = (repo / ".git/index").read_bytes()
    assert not system.is_dirty(repo)
    assert (repo / ".git/index").read_bytes() == before


def test_the_variables_of_a_calling_hook_are_ignored(repo, tmp_path, monkeypatch):
    other = make_repo(tmp_path / "other")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    assert system.head(repo) == git(repo, "rev-parse", "HEAD")
    assert system.toplevel(repo) == repo
    assert not system.is_dirty(repo)


def test_failures_are_refusals_that_name_the_cause(repo, monkeypatch):
    with pytest.raises(Refusal, match=r"git switch failed.*nowhere"):
        system.git(repo, "-c", "a.b=c", "switch", "nowhere")
    with pytest.raises(Refusal, match="is gone"):
        system.git(repo / "gone", "status")
    with pytest.raises(Refusal, match="no answer"):
        system.git(repo, "-c", "alias.hang=!sleep 600", "hang", timeout=0.05)
    monkeypatch.setenv("PATH", str(repo))
    with pytest.raises(Refusal, match="Could not run git"):
        system.git(repo, "status")
