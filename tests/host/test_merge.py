import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from cruxd.host.branches.remotes import push, remote_has
from cruxd.system.errors import Refusal
from tests.support.branches import Workshop
from tests.support.repos import commit, git, make_repo, no_machine_config, write  # noqa: F401

BRANCH = "crux/7"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my repo", {"a": "a\n", "b": "b\n", ".gitignore": "*.env\n"})


@pytest.fixture
def shop(repo, monkeypatch):
    return Workshop(repo, monkeypatch)


@pytest.fixture
def work(shop):
    commit(path := shop.thread(7), {"a": "merged\n"})
    return path


@pytest.fixture
def attempt(shop):
    def attempt(item=7, check=lambda _: None, **given):
        shop.tests = check
        landed = shop.merge(item, **given)[item]
        if landed.status == "refused":
            raise Refusal(landed.detail)
        return landed

    return attempt


def tip(repo, name="main"):
    return git(repo, "rev-parse", name)


def test_the_merged_result_is_checked_before_the_base_moves(repo, work, attempt):
    before, seen = commit(repo, {"b": "theirs\n"}), []

    def check(folder):
        seen.append(((folder / "a").read_text(), (folder / "b").read_text(), tip(repo)))
        commit(folder, {"litter": ""})

    merged = attempt(check=check, expect=tip(work, "HEAD"))
    assert seen == [("merged\n", "theirs\n", before)]
    assert (merged.status, merged.into, merged.commit) == ("merged", "main", tip(repo))
    assert (
        git(repo, "log", "-1", "--format=%P %an %s")
        == f"{before} {merged.head} Tess Ter Merge crux/7: it"
    )
    assert (repo / "a").read_text() == "merged\n" and not (repo / "litter").exists()
    assert os.listdir(repo.parent / "state/scratch") == []


def test_a_retry_finds_the_same_merge_commit(repo, work, attempt):
    first = attempt()
    commit(repo, {"later": ""})
    again = attempt()
    assert (again.status, again.head, again.commit) == ("already", first.head, first.commit)


def test_a_fast_forward_by_hand_has_no_merge_commit(repo, work, attempt):
    git(repo, "merge", BRANCH)
    commit(repo, {"later": ""})
    merged = attempt()
    assert (merged.status, merged.commit) == ("already", None)


@pytest.mark.parametrize("output", ["1 failed", ""])
def test_a_failed_check_moves_nothing(repo, work, attempt, output):
    before = tip(repo)
    merged = attempt(
        check=lambda folder: output if "merged" in (folder / "a").read_text() else None
    )
    assert (merged.status, merged.detail, tip(repo)) == ("failed", output, before)


def test_a_conflict_names_the_files_and_moves_nothing(repo, work, attempt):
    commit(work, {"né w": "ours\n"})
    before = commit(repo, {"a": "theirs\n", "né w": "theirs\n"})
    merged = attempt()
    assert (merged.status, merged.detail) == ("conflict", "Conflicts in a, né w.")
    assert (tip(repo), git(repo, "status", "--short")) == (before, "")


def test_unrelated_uncommitted_files_survive(repo, work, attempt):
    commit(work, {"dir/theirs": "", "x.env/theirs": ""})
    mine = {"b": "edit", "staged": "s", "dir/mine": "u", "x.env/mine": "i"}
    write(repo, mine)
    git(repo, "add", "staged")
    assert attempt().status == "merged"
    assert {name: (repo / name).read_text() for name in mine} == mine
    assert git(repo, "status", "--short") == " M b\nA  staged\n?? dir/mine"


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        ("a", "a"),
        ("new", "new"),
        ("dir/new", "dir/new"),
        ("x.env", "x.env"),
        ("x.env/file", "x.env"),
        ("x.env", "x.env/file"),
        ("x.env/dir/file", "x.env/dir"),
        ("dir", "dir/x.env"),
    ],
)
def test_a_users_file_is_never_overwritten_even_if_made_during_the_check(
    repo, work, attempt, theirs, mine
):
    git(repo, "config", "merge.autoStash", "true")
    commit(work, {theirs: "theirs\n"})
    before = tip(repo)
    with pytest.raises(Refusal, match="overwrit"):
        attempt(check=lambda _: write(repo, {mine: "mine"}))
    assert ((repo / mine).read_text(), tip(repo)) == ("mine", before)


def test_an_obstacle_is_refused_before_the_check_wherever_the_base_is(
    repo, work, attempt, tmp_path
):
    git(repo, "switch", "--create", "other")
    git(repo, "worktree", "add", linked := tmp_path / "linked", "main")
    write(linked, {"a": None})
    with pytest.raises(Refusal, match=r"linked: a\."):
        attempt(into="main", check=lambda _: pytest.fail("checked"))
    git(linked, "restore", "a")
    attempt(into="main")
    assert ((linked / "a").read_text(), (repo / "a").read_text()) == ("merged\n", "a\n")


def test_a_merge_runs_no_hook(repo, work, attempt):
    hook = "#!/bin/sh\ntouch ran\n"
    for name in ("post-merge", "reference-transaction", "post-index-change"):
        write(work, {f"hooks/{name}": hook})
        (work / "hooks" / name).chmod(0o755)
    git(work, "add", "hooks")
    commit(work, {})
    git(repo, "config", "core.hooksPath", "hooks")
    assert attempt().status == "merged" and not (repo / "ran").exists()


def test_a_detached_head_needs_the_base_named(repo, work, attempt):
    git(repo, "switch", "--detach")
    with pytest.raises(Refusal, match="detached HEAD"):
        attempt()
    assert attempt(into="main").commit == tip(repo)
    assert (repo / "a").read_text() == "a\n"


def test_a_base_that_is_being_rebased_is_left_alone(repo, work, attempt):
    commit(repo, {"c": ""})
    git(repo, "-c", "sequence.editor=echo break >", "rebase", "--interactive", "HEAD~")
    with pytest.raises(Refusal, match="being rebased"):
        attempt(into="main")


def test_a_base_that_moves_during_the_check_is_merged_and_checked_again(repo, work, attempt):
    seen = []

    def check(folder):
        seen.append((folder / "meanwhile").exists())
        if len(seen) == 1:
            commit(repo, {"meanwhile": ""})

    assert attempt(check=check).commit == tip(repo)
    assert seen == [False, True]


def test_a_base_that_never_rests_is_refused(repo, work, attempt):
    with pytest.raises(Refusal, match="moved during"):
        attempt(check=lambda _: commit(repo, {"busy": tip(repo)}) and None)
    assert git(repo, "log", "--merges") == ""


def test_a_merge_stopped_between_the_files_and_the_branch_is_finished(repo, work, attempt):
    write(repo, {".git/refs/heads/main.lock": ""})
    with pytest.raises(Refusal, match=r"main\.lock"):
        attempt()
    assert git(repo, "status", "--short") == "M  a"
    write(repo, {".git/refs/heads/main.lock": None})
    assert attempt().commit == tip(repo)
    assert git(repo, "status", "--short") == ""


def test_work_that_would_be_left_out_or_was_not_expected_is_refused(repo, work, attempt):
    with pytest.raises(Refusal, match="is at"):
        attempt(expect=tip(repo))
    write(work, {"b": "forgotten"})
    with pytest.raises(Refusal, match="uncommitted work"):
        attempt()
    git(work, "switch", "--detach")
    commit(work, {"b": "forgotten"})
    with pytest.raises(Refusal, match="commits that crux/7 lacks"):
        attempt()


@pytest.mark.parametrize("into", ["nope", "--all", "main~0", "HEAD", BRANCH])
def test_the_base_must_be_another_branch(repo, work, attempt, into):
    with pytest.raises(Refusal, match=r"no branch|not a branch|itself"):
        attempt(into=into)


@pytest.mark.parametrize("options", ["--squash", "--strategy=ours"])
def test_the_users_merge_settings_and_lack_of_identity_change_nothing(repo, work, attempt, options):
    git(repo, "config", "--remove-section", "user")
    git(repo, "config", "merge.ff", "only")
    git(repo, "config", "branch.main.mergeOptions", options)
    assert attempt().commit == tip(repo)


def test_merges_take_turns_and_do_not_hold_up_new_worktrees(repo, shop, attempt):
    checked = []

    def check(_):
        checked.append(shop.thread(100 + len(checked)))

    for item, name in enumerate("wxyz"):
        commit(shop.thread(item), {name: ""})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda item: attempt(item, check), range(4)))
    assert len(checked) == 4 and set("wxyz") <= set(os.listdir(repo))


def test_a_push_never_forces_and_the_remote_itself_is_asked(repo, tmp_path):
    with pytest.raises(Refusal, match="no remote"):
        push(repo, "main")
    git(tmp_path, "init", "--bare", "--initial-branch=main", remote := tmp_path / "remote")
    git(repo, "remote", "add", "origin", remote)
    git(repo, "config", "remote.origin.push", "+refs/heads/*:refs/heads/*")
    first = tip(repo)
    assert not remote_has(repo, first, "main")
    push(repo, "main")
    theirs = git(
        remote,
        "-c",
        "user.name=x",
        "-c",
        "user.email=x@y",
        "commit-tree",
        "-m",
        "x",
        "-p",
        first,
        "main^{tree}",
    )
    git(remote, "update-ref", "refs/heads/main", theirs)
    mine = commit(repo, {"mine": ""})
    with pytest.raises(Refusal, match="Pull them"):
        push(repo, "main")
    assert tip(remote) == theirs
    assert remote_has(repo, first, "main") and not remote_has(repo, mine, "main")
    git(remote, "update-ref", "-d", "refs/heads/main")
    assert not remote_has(repo, first, "main")


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="no ssh-keygen")
def test_no_unsigned_commit_lands_where_commits_are_signed(repo, shop, work, attempt, tmp_path):
    key, start = tmp_path / "key", tip(repo)
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    (signers := tmp_path / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    signing = {"gpg.format": "ssh", "user.signingKey": key, "commit.gpgSign": "true"}
    for name, value in (signing | {"gpg.ssh.allowedSignersFile": signers}).items():
        git(repo, "config", name, value)
    signed = commit(shop.thread(8), {"b": "signed\n"})
    assert "one signed commit" in attempt(7).detail and not attempt(8).detail
    assert git(repo, "log", "--format=%G?", f"{start}..main").split() == ["G"] * 3
    assert (tip(repo, "main^2"), (repo / "a").read_text()) == (signed, "merged\n")
    assert attempt(7).status == "already"
