"""Removes a finished thread's worktree, once nothing in it would be lost."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cruxd.host.branches import changes, homecoming, provided, survey
from cruxd.host.branches.checkout import Checkout, forget_guard
from cruxd.host.branches.merges.combining import draft_commit
from cruxd.host.branches.repository import Repository, refs_of
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete
from cruxd.system.git import GitFailed, ask, commit_of, git
from cruxd.system.git import branch as current_branch
from cruxd.system.text import some_of

_UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "sequencer", "BISECT_LOG")


@dataclass(frozen=True)
class Removal:
    kept: str | None = None  # why
    ignored: list[str] = field(default_factory=list)  # its ignored files that `setup` did not make


def remove(
    repo: Path,
    path: Path,
    branch: str,
    *,
    dropped: bool = False,
    with_ignored: bool = False,
    dry_run: bool = False,
) -> Removal:
    """A `dropped` thread's work need not be merged or committed. It is saved under a ref first."""
    path = path.resolve()
    doomed = path.with_name(f".{path.name}.removing")
    ignored: list[str] = []
    dropped = dropped or ".attempt-" in path.name  # starting afresh gave that attempt up
    try:
        home = Repository(repo)
        with home.lock_branch(branch, patience=5):
            entry = home.entry(path)
            if path.exists() and not (entry and home.owns(path)):
                return Removal(f"it is not a linked worktree of {repo}")
            if entry and path.exists():
                with (checkout := Checkout(path)).locked():
                    homecoming.bring_home(checkout)
            if entry and (reason := unsaved(home, entry, path, branch, dropped=dropped)):
                return Removal(reason)
            ignored = _ignored_work(path) if path.exists() else []
            if ignored and not with_ignored:
                why = f"it has ignored files that `setup` did not make: {some_of(ignored, 5)}"
                return Removal(why, ignored)
            if dry_run:
                return Removal(None, ignored)
            delete(doomed)
            if path.exists():
                if reason := _save_the_rest(path, branch, dropped=dropped):
                    return Removal(reason)
                # In one step: a half-deleted worktree would look dirty, and stay for ever.
                path.rename(doomed)
            if entry:
                with home.lock("worktrees"):
                    forget_guard(home.top, entry)
                    home.unregister(path)
        delete(doomed)
    except (Refusal, OSError) as error:
        return Removal(str(error) if path.exists() else None)
    return Removal(None, ignored)


def _ignored_work(path: Path) -> list[str]:
    checkout = Checkout(path)
    names = [
        checkout.name_of(part, name)
        for part in checkout.parts()
        for name in changes.listed(part, ignored=True).ignored
    ]
    return sorted(provided.others_among(checkout, names))


def _save_the_rest(path: Path, branch: str, *, dropped: bool) -> str | None:
    """Puts under refs all the work that only the worktree has, or says what cannot be."""
    if dropped:
        number = path.name.partition(".")[2]
        name = f"dropped-{number}" if number else "dropped"
        ref = f"{refs_of(branch)}/{name}"
        while commit_of(path, ref):  # the thread was reopened, and dropped again
            ref += "-again"
        found = survey.of_worktree(path, None, ref)
        if found.left_out:
            return f"a snapshot would leave out {'; '.join(found.left_out)}"
    with (checkout := Checkout(path)).locked():
        homecoming.keep_side_work(checkout)
    return None


def unsaved(
    home: Repository, entry: Path, path: Path, branch: str | None = None, *, dropped: bool = False
) -> str | None:
    """What would be lost with this worktree, if anything. Its folder may be gone already."""
    there = (path / ".git").exists()
    if (entry / "locked").exists():
        return "it is locked (`git worktree unlock` frees it)"
    under_way = (place / name for place in (entry, entry / "cruxd/own") for name in _UNFINISHED)
    if any(map(os.path.lexists, under_way)) and not (dropped and there):
        return "a merge, rebase or bisect is under way in it"
    if there and (reason := _unsaved_files(Checkout(path), dropped=dropped)):
        return reason
    if not there and any((entry / name).exists() for name in ("modules", "cruxd/own")):
        return "its folder is gone, and git still has work of its own for it"
    if not there and git(entry, "diff-index", "--cached", "--name-only", "HEAD", "--"):
        return "it has staged changes"
    return None if dropped and there else _unmerged(home, entry, branch)


def _unsaved_files(checkout: Checkout, *, dropped: bool) -> str | None:
    path, found = checkout.top, changes.of(checkout.top)
    if found.paths and not dropped:
        return "it has uncommitted changes"
    if left_out := changes.left_out(path, found):
        return f"a snapshot would leave out {'; '.join(left_out)}"
    filled = {part.work for part in checkout.modules()}
    for part in checkout.parts():
        for line in part.git("ls-files", "--stage", "-v", "-z").split("\0")[:-1]:
            facts, name = line.split("\t", 1)
            if not facts[2:].startswith(changes.GITLINK):
                if facts[0] not in "HM" and os.path.lexists(part.work / name):
                    return f"git was told not to look for changes in {name}"
            elif (folder := part.work / name) not in filled and any(folder.glob("*")):
                return f"{name} in it is a repository of its own"
    return None


def _unmerged(home: Repository, entry: Path, branch: str | None) -> str | None:
    # A branch that the worker made for itself is no proof that its commits were merged.
    own = current_branch(entry)
    others = ["--exclude=crux/*", "--exclude=crux-[0-9]*", *([f"--exclude={own}"] if own else [])]
    origin = branch and home.origin(branch)
    places = ("refs/heads", "refs/remotes/origin")
    names = [f"{place}/{origin.trunk}" for place in places] if origin else []
    if branch:  # This ref has the last commit of a pull request that was merged.
        names.append(f"{refs_of(branch)}/merged")
    trunks = [commit for name in names if (commit := commit_of(home.top, name))]
    tips = {git(entry, "rev-parse", "HEAD"), *filter(None, [branch and home.tip(branch)])}
    listing = ("rev-list", "--count", *tips, "--not", *trunks, *others, "--branches", "--")
    if (count := git(entry, *listing)) == "0":
        return None
    # Only the thread's branch stays when the worktree goes, so it must hold all the commits.
    if len(tips) == 1 and any(_is_squashed(home, min(tips), trunk) for trunk in trunks):
        return None
    return f"it has {count} unmerged commit{'s' * (count != '1')}"


def _is_squashed(home: Repository, tip: str, trunk: str) -> bool:
    """Whether the trunk has the branch's changes, as one commit or spread over many."""
    fork = ask(home.top, "merge-base", trunk, tip)
    if not (fork and git(home.top, "diff-tree", fork, tip)):
        return False
    whole = draft_commit(home, f"{tip}^{{tree}}", fork)
    if git(home.top, "cherry", trunk, whole).startswith("-"):
        return True
    try:
        merged = git(home.top, "merge-tree", "--write-tree", trunk, tip)
    except GitFailed:
        return False
    return merged == git(home.top, "rev-parse", f"{trunk}^{{tree}}")
