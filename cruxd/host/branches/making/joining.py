"""Makes one base out of the results of several threads, for a run that comes after them all."""

from collections.abc import Sequence

from cruxd.host.branches.making.bases import parent_if_snapshot
from cruxd.host.branches.merges.combining import as_parents, merge_trees, tree_of
from cruxd.host.branches.repository import IDENTITY, SNAPSHOT, Repository
from cruxd.system.git import ask, commit_of, git


def joined(home: Repository, base: str, others: Sequence[str]) -> str:
    """A commit that holds `base` and the others. One that conflicts is left for the worker.

    The same results always give the same commit, so a launch that is repeated finds its worktree.
    """
    if not (work := commit_of(home.top, base)):
        return base
    # What was uncommitted stays so: `work` has everything, and `committed` only the commits.
    committed = parent_if_snapshot(home, work) or work
    for other in filter(None, (commit_of(home.top, name) for name in others)):
        commits = _merged(home, committed, parent_if_snapshot(home, other) or other)
        if commits and (everything := _merged(home, work, other)):
            committed, work = commits, everything
    tree = tree_of(home.top, work)
    if tree == tree_of(home.top, committed):
        return committed
    return _commit(home, tree, [committed], SNAPSHOT)


def _merged(home: Repository, ours: str, theirs: str) -> str | None:
    if (common := ask(home.top, "merge-base", ours, theirs)) in (ours, theirs):
        return ours if common == theirs else theirs
    tree = common and merge_trees(home.top, ours, theirs).tree
    return _commit(home, tree, [ours, theirs], "Join the work of earlier threads") if tree else None


def _commit(home: Repository, tree: str, parents: Sequence[str], subject: str) -> str:
    latest = max(map(int, git(home.top, "show", "-s", "--format=%ct", *parents).split()))
    dates = {f"GIT_{role}_DATE": f"@{latest} +0000" for role in ("AUTHOR", "COMMITTER")}
    how = ("commit-tree", "--no-gpg-sign", *as_parents(parents), "-m", subject, tree)
    return git(home.top, *how, env=IDENTITY | dates)
