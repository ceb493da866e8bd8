"""Works out what merging a commit would give, without a checkout and without moving any branch.

`diff`, the checks and `merge` all ask `combine`, which is why they cannot disagree. Commits
are always given by their ids here, so a remembered answer never goes out of date.
"""

import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cruxd.host.branches.repository import IDENTITY, NO_HOOKS, Repository, identity
from cruxd.system.errors import Refusal
from cruxd.system.git import GitFailed, ask, git

_USAGE_ERROR = 129
_SQUASH_CANDIDATES = 20


class Combined(NamedTuple):
    tree: str | None  # None if there are conflicts
    conflicts: tuple[str, ...] = ()


def combine(home: Repository, target: str, head: str, base: str | None) -> Combined:
    """The result of merging `head` into `target`. `base` is the commit that `head` began from."""
    if base not in (None, target, head) and _was_squashed(home.top, target, base):
        # Git cannot see that the target has the base's work, and would take it for a rival edit.
        target = draft_commit(home, tree_of(home.top, target), target, base)
    return merge_trees(home.top, target, head)


def _was_squashed(top: Path, target: str, base: str) -> bool:
    return fork_of(top, target, base) != base and _squashed_as(top, target, base) is not None


@lru_cache(maxsize=4096)
def merge_trees(top: Path, ours: str, theirs: str) -> Combined:
    how = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z")
    try:
        return Combined(git(top, *how, ours, theirs).rstrip("\0"))
    except GitFailed as failure:
        if failure.exit_code == _USAGE_ERROR:
            return merge_in_index(top, ours, theirs)
        if failure.exit_code != 1 or not failure.output:
            raise
        _marked_tree, *names = failure.output.split("\0")[:-1]
        return Combined(None, tuple(dict.fromkeys(names)) or ("a renamed folder",))


def merge_in_index(top: Path, ours: str, theirs: str) -> Combined:
    """Does as `merge_trees` does, for a git older than 2.38, which has no `--write-tree`."""
    with tempfile.TemporaryDirectory(prefix="cruxd-merge-") as folder:
        (files := Path(folder, "files")).mkdir()
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": str(files)}
        git(top, *NO_HOOKS, "read-tree", ours, env=env)
        bases = git(top, "merge-base", "--all", ours, theirs).split()
        try:
            git(top, *NO_HOOKS, "merge-recursive", *bases, "--", ours, theirs, env=env)
        except GitFailed:
            rows = git(top, "ls-files", "--unmerged", "-z", env=env).split("\0")[:-1]
            if not rows:
                raise
            return Combined(None, tuple(dict.fromkeys(row.split("\t", 1)[1] for row in rows)))
        return Combined(git(top, *NO_HOOKS, "write-tree", env=env))


@lru_cache(maxsize=1024)
def own_files(top: Path, target: str, head: str) -> frozenset[str]:
    """The files that `head` has changed since it parted from `target`."""
    names = git(top, "diff-tree", "-r", "-z", "--name-only", fork_of(top, target, head), head)
    return frozenset(names.split("\0")[:-1])


@lru_cache(maxsize=4096)
def fork_of(top: Path, target: str, head: str) -> str:
    if fork := ask(top, "merge-base", target, head):
        return fork
    raise Refusal(f"{head[:12]} and {target[:12]} have no history in common.")


def merged_as(home: Repository, target: str, head: str) -> str | None:
    """The commit of the target that first had all the work of `head`, however that got there."""
    if fork_of(home.top, target, head) != head:
        return _squashed_as(home.top, target, head)
    lines = git(home.top, "rev-list", "--ancestry-path", "--parents", f"{head}..{target}")
    first_parent = {commit: parent for commit, parent, *_ in map(str.split, lines.splitlines())}
    found, at = head, target
    while at in first_parent:
        found, at = at, first_parent[at]
    return head if at == head else found


@lru_cache(maxsize=4096)
def _squashed_as(top: Path, target: str, head: str) -> str | None:
    """Finds a squash or a rebase: a commit of the target to which merging `head` would add nothing.

    Testing only the tip would miss work whose lines have been edited again since it landed.
    """
    if not (files := own_files(top, target, head)):
        return None
    log = ("log", "--first-parent", "-m", "--reverse", "--no-renames", "--name-only", "-z")
    plain = ("--no-show-signature", "--no-relative", "--format=%x00%x01%H")
    untouched, candidates = set(files), []
    for entry in git(top, *log, *plain, f"{head}..{target}", "--").split("\0\1")[1:]:
        commit, _, names = entry.partition("\0")
        touched = files.intersection(names.removeprefix("\n").split("\0"))
        untouched -= touched
        if touched and not untouched:
            candidates.append(commit)
    for commit in candidates[:_SQUASH_CANDIDATES] + candidates[_SQUASH_CANDIDATES:][-1:]:
        if merge_trees(top, commit, head).tree == tree_of(top, commit):
            return commit
    return None


@lru_cache(maxsize=1024)
def tree_of(top: Path, commit: str) -> str:
    return git(top, "rev-parse", "--verify", f"{commit}^{{tree}}")


def draft_commit(home: Repository, tree: str, *parents: str) -> str:
    """A commit that no branch will point to, and that therefore needs no signature."""
    return git(
        home.top, "commit-tree", "-m", "Trial merge", *as_parents(parents), tree, env=IDENTITY
    )


def as_parents(parents: Iterable[str]) -> list[str]:
    return [word for parent in parents for word in ("-p", parent)]


def signs(home: Repository) -> bool:
    return ask(home.top, "config", "--type=bool", "commit.gpgSign") == "true"


def has_unsigned(home: Repository, target: str, head: str) -> bool:
    """Whether merging `head` would bring in a commit with no signature, such as a worker's."""
    listing = git(home.top, "rev-list", "--header", head, f"^{target}", "--")
    headers = (commit.partition("\n\n")[0] for commit in listing.split("\0") if commit)
    return any("\ngpgsig" not in header for header in headers)


class Committer:
    """Makes the commits that land: in the user's name, and signed if their git signs commits."""

    def __init__(self, home: Repository) -> None:
        self._top, self._env = home.top, identity(home.top)
        self._signs = signs(home)

    def commit(self, tree: str, message: str, *parents: str) -> str:
        flags = as_parents(parents) + ["-S"] * self._signs
        return git(self._top, "commit-tree", "-m", message, *flags, tree, env=self._env)
