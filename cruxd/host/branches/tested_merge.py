"""The git steps of a merge: the base moves only to a merged result that has passed its check."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from cruxd.host.branches.repository import NO_HOOKS, Repository, identity
from cruxd.host.branches.worktrees import detached
from cruxd.system.errors import Refusal
from cruxd.system.git import EVERY_CHANGE, GitFailed, git, head, is_dirty, main_checkout
from cruxd.system.git import branch as current_branch
from cruxd.system.text import one_line

_TRIES = 3


@dataclass(frozen=True)
class Merged:
    status: Literal["merged", "already", "conflict", "failed"]
    into: str
    head: str  # the branch's commit that was merged
    commit: str | None  # the merge commit; None if there is none, as after a fast-forward
    detail: str


def merge(
    repo: Path,
    branch: str,
    *,
    into: str | None,
    worktree: Path | None,
    scratch: Path,
    check: Callable[[Path], str | None],
    message: str,
    expect: str | None = None,
) -> Merged:
    """Moves `into` only forward, and only to a commit that `check` has seen and passed."""
    home = Repository(repo)
    into = into or current_branch(home.top)
    if into is None:
        raise Refusal(
            f"{repo} has a detached HEAD. Check out the branch to merge into, or name it."
        )
    if into == branch:
        raise Refusal(f"{branch} cannot be merged into itself. Check out the base, or name it.")
    with home.lock("merge") as lock:
        work = home.existing_tip(branch)
        if expect is not None and work != expect:
            raise Refusal(f"{branch} is at {work[:12]}, not {expect[:12]}. Check its new commits.")
        if worktree and home.owns(worktree):
            _require_committed(home, worktree, branch, work)
        for _ in range(_TRIES):
            base = home.existing_tip(into)
            if home.contains(base, work):
                commit = _merge_commit(home, base, work)
                return Merged("already", into, work, commit, f"{into} already has {branch}.")
            with detached(repo, base, scratch) as folder:
                if conflicts := _combine(folder, work, message):
                    return Merged(
                        "conflict", into, work, None, f"Conflicts in {_names(conflicts)}."
                    )
                commit = git(folder, "rev-parse", "HEAD")
                _clear_checkout(home, into, base, commit)  # refuse before a long test, not after
                if (failure := check(folder)) is not None:
                    return Merged("failed", into, work, None, failure)
                if _advance(home, into, base, commit, lock):
                    return Merged("merged", into, work, commit, "")
    raise Refusal(f"{into} moved during each of {_TRIES} tests of the merge. Try when it is quiet.")


def _require_committed(home: Repository, worktree: Path, branch: str, work: str) -> None:
    if is_dirty(worktree):
        raise Refusal(
            f"{worktree} has uncommitted work, which the merge would leave out.\n"
            "Commit it there, or have the thread do so, and merge again."
        )
    at = head(worktree)
    if at and not home.contains(work, at):
        raise Refusal(
            f"{worktree} has commits that {branch} lacks, which the merge would leave out.\n"
            f"Run `git switch {branch} && git merge {at[:12]}` there, and merge again."
        )


def _combine(folder: Path, work: str, message: str) -> list[str]:
    """Commits the merge in the throwaway worktree, or lists the files that conflict."""
    # Hooks tend to need what `setup` installs, and rerere would stage old resolutions unseen.
    how = (*NO_HOOKS, "-c", "rerere.enabled=false", "merge", "--quiet", "--no-ff", "--no-edit")
    try:
        git(folder, *how, "-m", message, work, env=identity(folder))
    except GitFailed:
        if conflicts := _paths(folder, "diff-files", "--name-only", "--diff-filter=U"):
            return conflicts
        raise
    return []


def _merge_commit(home: Repository, base: str, work: str) -> str | None:
    """The commit on the base's own line that brought `work` in."""
    lines = git(home.top, "rev-list", "--ancestry-path", "--parents", f"{work}..{base}")
    first_parent = {commit: parent for commit, parent, *_ in map(str.split, lines.splitlines())}
    found, at = None, base
    while at in first_parent:
        found, at = at, first_parent[at]
    return None if at == work else found


def _advance(home: Repository, into: str, base: str, commit: str, lock: int) -> bool:
    """Moves the branch from `base` to `commit`, with its checkout. False if it has left `base`."""
    if home.tip(into) != base:
        return False
    checkout = _clear_checkout(home, into, base, commit)
    try:
        if checkout:
            # The user's options may say --squash or a strategy, and either overrides --ff-only.
            plain = ("-c", f"branch.{into}.mergeOptions=")
            safely = ("--ff-only", "--no-overwrite-ignore", "--no-autostash")
            git(checkout, *plain, "merge", "--quiet", *safely, commit, holding=lock)
        else:
            ref = f"refs/heads/{into}"
            git(home.top, "update-ref", "-m", "cruxd merge", ref, commit, base, holding=lock)
    except Refusal:  # the branch may have moved all the same, as when a post-merge hook hangs
        if home.tip(into) == base:
            raise
    return home.contains(home.existing_tip(into), commit)


def _clear_checkout(home: Repository, into: str, base: str, commit: str) -> Path | None:
    """Where `into` is checked out, if anywhere. Refuses if the user's work there is in the way."""
    ref = f"refs/heads/{into}"
    for private in (home.common, *home.common.glob("worktrees/*")):
        for state in ("rebase-merge", "rebase-apply"):
            with suppress(OSError):
                if (private / state / "head-name").read_bytes().strip() == os.fsencode(ref):
                    raise Refusal(f"{into} is being rebased. Finish that, and merge again.")
    with home.lock("worktrees"):  # git cannot list a worktree that is half made
        listing = git(home.top, "worktree", "list", "--porcelain")
    blocks = [block.split("\n") for block in listing.split("\n\n")]
    listed = [Path(b[0].removeprefix("worktree ")) for b in blocks if f"branch {ref}" in b]
    # For a submodule, git lists the git folder in place of the main checkout.
    found = [main_checkout(home.top) if path == home.common else path for path in listed]
    checkouts = [path for path in found if path and home.owns(path)]
    if not checkouts:
        return None
    if len(checkouts) > 1:
        raise Refusal(f"{into} is checked out in {_names(map(str, checkouts))}. Keep to one.")
    if files := _in_the_way(checkouts[0], base, commit):
        raise Refusal(
            f"The merge would overwrite uncommitted files in {checkouts[0]}: {_names(files)}.\n"
            "Commit them or move them aside, and merge again."
        )
    return checkouts[0]


def _in_the_way(checkout: Path, base: str, commit: str) -> list[str]:
    """The edited, untracked and ignored files that moving from `base` to `commit` would touch."""
    touched = set(_paths(checkout, "diff-tree", "-r", "--name-only", base, commit))
    folders = {str(parent) for name in touched for parent in PurePath(name).parents}
    unlike_result = set(_paths(checkout, "diff-index", "--cached", "--name-only", commit))
    files = []
    for line in _paths(checkout, "status", "--porcelain", "--ignored=matching", *EVERY_CHANGE):
        name = line[3:]
        if line[1] == " " and name not in unlike_result:
            continue  # a killed merge updated this file, and did not get to move the branch
        if touched.intersection(map(str, (PurePath(name), *PurePath(name).parents))):
            files.append(name)
        elif name.endswith("/"):  # stands for all that is below it
            files += [t for t in touched if t.startswith(name) and os.path.lexists(checkout / t)]
        elif name in folders:
            files.append(name)
    return files


def _paths(cwd: Path, verb: str, *args: str) -> list[str]:
    return git(cwd, verb, "-z", *args).split("\0")[:-1]


def _names(names: Iterable[str], most: int = 20) -> str:
    listed = [one_line(name, 200) for name in sorted(set(names))]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" * (len(listed) > most))
