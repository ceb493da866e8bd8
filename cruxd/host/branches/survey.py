"""Finds out what a run has done in its checkout, and saves a worktree's uncommitted work."""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cruxd.host.branches import changes, homecoming
from cruxd.host.branches.checkout import Checkout, Part
from cruxd.host.branches.repository import IDENTITY, SNAPSHOT, Repository
from cruxd.system.errors import Refusal
from cruxd.system.git import GitFailed, commit_of, common_dir, git, git_dir, owning_checkout

# Plumbing, so that no colour, prefix or external tool of the user's changes the output.
_COMPARE = ("-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames")
_CLOCK_TICK = 0.02  # seconds by which a file's time may lag the clock


@dataclass(frozen=True)
class Survey:
    branch: str | None
    head: str | None
    dirty: bool
    diffstat: str  # "3 files, +10 -2", or "" if nothing changed
    snapshot: str | None  # the ref that holds the work which the thread's branch lacks
    left_out: tuple[str, ...] = ()  # uncommitted work that the snapshot lacks, and why
    git_trouble: str | None = None


def of_worktree(top: Path, base: str | None, ref: str) -> Survey:
    """Brings a thread's commits home, and saves whatever else it has done under `ref`."""
    if not re.fullmatch(r"refs(/[\w-]+(\.[\w-]+)*)+", ref):
        raise Refusal(f"{ref!r} is not a name for a snapshot.", "invalid")
    # Git would fall back on a repository further up, such as a dotfiles HOME.
    if not ((top / ".git").is_file() and (git_dir(top) / "commondir").exists()):
        why = "it was deleted"
        if top.exists():
            why = "its repository was moved, or its .git was removed or replaced"
        raise Refusal(f"{top} is no longer a worktree: {why}.")
    with (checkout := Checkout(top)).locked():
        trouble = None
        try:
            homecoming.bring_home(checkout)
        except Refusal as refusal:  # the files can be saved all the same
            trouble = f"The worker's commits could not be read from its repository. {refusal}"
        part, found = checkout.main, changes.of(top)
        work, saved, left_out = found.head, None, tuple[str, ...]()
        if found.paths:
            stored = changes.store(top, found)
            work, left_out = stored.tree, stored.left_out
            if not found.head or work != part.git("rev-parse", f"{found.head}^{{tree}}"):
                parents = ("-p", found.head) if found.head else ()
                saved = part.git("commit-tree", "-m", SNAPSHOT, *parents, work, env=IDENTITY)
        if found.head and _is_astray(checkout, found):
            saved = saved or found.head
            trouble = trouble or (
                f"The worktree is at {found.head[:12]}, with commits that {checkout.branch} lacks. "
                f"They are in {ref}."
            )
        if saved:
            # The ref is one run's alone, so a lock on it was left by a try that was killed.
            with suppress(OSError):
                (checkout.common / f"{ref}.lock").unlink()
            part.git("update-ref", "--create-reflog", ref, saved, env=IDENTITY)
    start = found.head if base in (None, found.head) else commit_of(top, base or "")
    if start and found.head and start != found.head and checkout.branch:
        start = _own_start(Repository(top), checkout.branch, start, found.head)
    diffstat = _diffstat(part, start, work) if start and work else ""
    dirty = bool(found.paths)
    return Survey(found.branch, found.head, dirty, diffstat, saved and ref, left_out, trouble)


def _is_astray(checkout: Checkout, found: changes.Changes) -> bool:
    """Whether HEAD is detached, at commits that no branch of the user's repository has."""
    unreached = ("rev-list", "-1", "HEAD", "--not", "--branches", "--remotes", "--tags")
    return found.branch is None and bool(checkout.main.git(*unreached))


def in_place(folder: Path, since: float) -> Survey | None:
    """What has changed in the user's own checkout since a run began. Nothing is stored there."""
    top = owning_checkout(folder)
    if top is None or not (git_dir(top) / "HEAD").exists():
        return None
    found = changes.listed(part := changes.part_at(top))
    found = replace(
        found,
        tracked=[name for name in found.tracked if _touched(top / name, since)],
        untracked=[name for name in found.untracked if _touched(top / name, since)],
    )
    if not found.paths:
        return Survey(found.branch, found.head, False, "", None)
    with tempfile.TemporaryDirectory(prefix="cruxd-objects-") as scratch:
        (Path(scratch) / "info").mkdir()
        Path(scratch, "info/alternates").write_bytes(os.fsencode(common_dir(top) / "objects"))
        env = {"GIT_OBJECT_DIRECTORY": scratch}
        start = found.head or part.git("hash-object", "-t", "tree", os.devnull)
        diffstat = _diffstat(part, start, changes.store(top, found, env, filters=False).tree, env)
    return Survey(found.branch, found.head, True, diffstat, None)


def _touched(path: Path, since: float) -> bool:
    """A deleted file has no time of its own, so that of its folder stands in."""
    there = next(place for place in (path, *path.parents) if os.path.lexists(place))
    return there.lstat().st_ctime >= since - _CLOCK_TICK


def _own_start(home: Repository, branch: str, base: str, tip: str) -> str:
    """What to compare the work with: the base, plus what the thread took in from its trunk."""
    origin = home.origin(branch)
    if origin is None or origin.trunk in (None, branch):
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


def _diffstat(part: Part, start: str, work: str, env: Mapping[str, str] | None = None) -> str:
    if start == work:
        return ""
    # A large file counts as binary, so that git does not load it to count its lines.
    small = ("-c", f"core.bigFileThreshold={changes.MOST_IN_A_FILE}")
    numstat = part.git(*small, *_COMPARE, "--numstat", start, work, "--", env=env)
    rows = re.findall(r"^(?:(\d+)\t(\d+)|-\t-)\t", numstat, re.MULTILINE)
    if not rows:
        return ""
    added, removed = (sum(int(n or 0) for n in column) for column in zip(*rows, strict=True))
    return f"{len(rows)} file{'s' * (len(rows) != 1)}, +{added} -{removed}"
