"""Decides which commit a thread starts from, and which branch its work is meant for."""

import re
from pathlib import Path

from cruxd.host.branches.repository import NO_HOOKS, SNAPSHOT, Origin, Repository, item_of
from cruxd.system.errors import Refusal
from cruxd.system.git import ask, commit_of, git, head, remote_branch
from cruxd.system.git import branch as current_branch

_FETCH_PATIENCE = 120


def choose(
    home: Repository, path: Path, asked: str | None, trunk: str | None, tip: str | None
) -> Origin:
    """`trunk` is the branch that the user had checked out, and `tip` that of an earlier attempt."""
    name = "HEAD" if asked is None else asked
    # The command line names most bases by their ids, which takes the fewest questions to git.
    commit = commit_of(home.top, name) if re.fullmatch("[0-9a-f]{40,64}", name) else None
    if commit:
        other = _thread_at(home, commit, trunk)
        trunk = other.trunk if other else trunk
    elif asked and (remote := remote_branch(home.top, asked)):
        name, trunk = _fetch(home, *remote), remote[1]
    elif asked and (other := _thread_named(home, asked)):
        trunk = other.trunk
    elif asked and commit_of(home.top, f"refs/heads/{asked}"):
        name, trunk = f"refs/heads/{asked}", asked
    commit, carried = commit or commit_of(home.top, name), None
    if commit and (parent := parent_if_snapshot(home, commit)):
        # Uncommitted files must never become a commit that could be merged.
        commit, carried = parent, commit
    if tip:  # the branch outlived the record of where it began
        commit, carried = (commit and ask(home.top, "merge-base", commit, tip)) or tip, None
    if commit is None and head(home.top) is None:
        raise Refusal(f"{home.top} has no commits to branch from. Commit once, or use --in-place.")
    if commit is None:
        raise Refusal(f"{home.top} has no commit or branch {asked!r}. Fetch it, or name another.")
    return Origin(str(path), asked, commit, trunk or current_branch(home.top), False, carried)


def parent_if_snapshot(home: Repository, commit: str) -> str | None:
    ours = git(home.top, "show", "-s", "--format=%an: %s", commit) == f"cruxd: {SNAPSHOT}"
    return commit_of(home.top, f"{commit}^") if ours else None


def _fetch(home: Repository, remote: str, branch: str) -> str:
    """Updates one remote-tracking branch, and returns its ref."""
    ref = f"refs/remotes/{remote}/{branch}"
    only = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
    fetch = (*NO_HOOKS, "fetch", *only, "--recurse-submodules=no", "--", remote)
    try:
        with home.lock("fetch") as lock:
            refspec = f"+refs/heads/{branch}:{ref}"
            git(home.top, *fetch, refspec, holding=lock, timeout=_FETCH_PATIENCE)
    except Refusal as refusal:
        raise Refusal(
            f"The base {remote}/{branch} could not be fetched. {refusal}\n"
            f"To start from the copy that was last fetched, use `--base {ref}`."
        ) from refusal
    return ref


def _thread_named(home: Repository, name: str) -> Origin | None:
    """The origin of the thread whose branch or snapshot `name` is."""
    found = re.fullmatch(r"(?:refs/)?crux[/-](\d+)(/.+)?", name)
    return home.origin(home.branch_of(int(found[1]))) if found else None


def _thread_at(home: Repository, commit: str, trunk: str | None) -> Origin | None:
    """The origin of the thread whose work a commit is, as when one thread comes after another."""
    listing = ("for-each-ref", "--format=%(refname:lstrip=2)", f"--points-at={commit}")
    branches = git(home.top, *listing, "refs/heads").split("\n")
    origins = (home.origin(branch) for branch in branches if item_of(branch) is not None)
    built = (origin for origin in origins if origin and origin.base != commit)
    return None if trunk in branches else next(built, None)
