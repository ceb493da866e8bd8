"""Reads and snapshots what a thread has done in a checkout, touching neither index nor files."""

import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cruxd.host.branches.repository import IDENTITY, NO_HOOKS, Repository
from cruxd.system.errors import Refusal
from cruxd.system.git import (
    EVERY_CHANGE,
    GitFailed,
    ask,
    commit_of,
    common_dir,
    git,
    git_dir,
    head,
    nearest_checkout,
)

# Plumbing, so that no colour, prefix or external tool of the user's changes the output.
_COMPARE = ("-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames")


@dataclass(frozen=True)
class Survey:
    branch: str | None
    head: str | None
    dirty: bool
    diffstat: str  # "3 files, +10 -2", or "" if nothing changed
    snapshot: str | None  # the ref that holds the uncommitted work


def survey(path: Path, base: str | None, snapshot_ref: str | None) -> Survey | None:
    """The state of the checkout that holds `path`. An untouched one costs a single process."""
    top = nearest_checkout(path)
    if top is None or not (git_dir(top) / "HEAD").exists():
        return None
    status = git(top, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", *EVERY_CHANGE)
    facts = dict(re.findall(r"^# branch\.(\w+) (.*)", status, re.MULTILINE))
    tip = None if facts["oid"] == "(initial)" else facts["oid"]
    branch = None if facts["head"] == "(detached)" else facts["head"]
    dirty = any(not line.startswith("#") for line in status.split("\n"))

    work, snapshot, diffstat = tip, None, ""
    if dirty:
        work = _working_tree(top)
        if snapshot_ref:
            snapshot = _snapshot(top, work, tip, snapshot_ref)
    start = tip if base in (None, tip) else commit_of(top, base or "")
    if start and tip and branch:
        start = _start(Repository(top), branch, start, tip)
    if tip is None and dirty:
        start = start or git(top, "hash-object", "-t", "tree", os.devnull)
    if start and work and start != work:
        diffstat = _diffstat(git(top, *_COMPARE, "--numstat", start, work, "--"))
    return Survey(branch, tip, dirty, diffstat, snapshot)


def diff(repo: Path, path: Path, branch: str, base: str | None, *, stat: bool) -> str:
    """The thread's own work: from its worktree if that is still there, else from its branch."""
    home = Repository(repo)
    live = home.owns(path)
    tip = (head(path) if live else None) or home.existing_tip(branch)
    if base is None:
        origin = home.origin(branch)
        base = origin.base if origin else ask(home.top, "merge-base", "HEAD", tip) or tip
    start = commit_of(home.top, base)
    if start is None:
        raise Refusal(f"The thread's base {base!r} is not in {repo}. Try `git log -p {branch}`.")
    start, work = _start(home, branch, start, tip), _working_tree(path) if live else tip
    text = git(home.top, *_COMPARE, "--stat" if stat else "--patch", start, work, "--")
    return text and os.fsencode(text).decode(errors="replace") + "\n"


def _start(home: Repository, branch: str, base: str, tip: str) -> str:
    """What to compare the work with: the base, plus what the thread took in from its trunk."""
    origin = home.origin(branch)
    if base == tip or origin is None or origin.trunk in (None, branch):
        return base
    # First parents only, or merging the thread would make its own commits count as the trunk's.
    trunks = (f"refs/heads/{origin.trunk}", f"refs/remotes/origin/{origin.trunk}")
    listing = ("rev-list", "--topo-order", f"^{base}")
    theirs = set(git(home.top, *listing, "--first-parent", "--ignore-missing", *trunks).split())
    reached = git(home.top, *listing, tip).split() if theirs else []
    newest = next((commit for commit in reached if commit in theirs), tip)
    if newest == tip:  # it took in nothing, or the trunk was fast-forwarded to it
        return base
    try:
        # The base may be another thread's unmerged work, which the trunk lacks.
        return git(home.top, "merge-tree", "--write-tree", base, newest)
    except GitFailed:  # they conflict, or git is older than 2.38
        return newest


def _working_tree(top: Path) -> str:
    """Stores the files as they are, less the ignored ones, through a copy of the index."""
    with tempfile.TemporaryDirectory(prefix="cruxd-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        with suppress(FileNotFoundError):
            # With its mtime, by which git knows which of the cached file times it may trust.
            shutil.copy2(git_dir(top) / "index", env["GIT_INDEX_FILE"])
        settings = (*NO_HOOKS, "-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
        try:
            git(top, *settings, "add", "--all", "--ignore-errors", env=env)
        except GitFailed as failure:
            # 1: all was added but for an unreadable file, or a nested repository with no commit.
            if failure.exit_code != 1:
                raise
        return git(top, *settings, "write-tree", env=env)


def _snapshot(top: Path, tree: str, parent: str | None, ref: str) -> str:
    if not re.fullmatch(r"refs(/[\w-]+(\.[\w-]+)*)+", ref):
        raise Refusal(f"{ref!r} is not a name for a snapshot.", "invalid")
    parents = ("-p", parent) if parent else ()
    commit = git(top, "commit-tree", "-m", "Uncommitted work", *parents, tree, env=IDENTITY)
    # The ref is one run's alone, so a lock on it was left by an earlier try that was killed.
    with suppress(OSError):
        (common_dir(top) / f"{ref}.lock").unlink()
    git(top, *NO_HOOKS, "update-ref", "--create-reflog", ref, commit, env=IDENTITY)
    return ref


def _diffstat(numstat: str) -> str:
    rows = re.findall(r"^(?:(\d+)\t(\d+)|-\t-)\t", numstat, re.MULTILINE)
    if not rows:
        return ""
    added, removed = (sum(int(n or 0) for n in column) for column in zip(*rows, strict=True))
    return f"{len(rows)} file{'s' * (len(rows) != 1)}, +{added} -{removed}"
