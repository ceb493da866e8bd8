"""Moves a merge's target, with its checkout, and overwrites nothing of the user's."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePath

from cruxd.host.branches.repository import NO_HOOKS, Repository
from cruxd.system.errors import Refusal
from cruxd.system.git import EVERY_CHANGE, git, main_checkout
from cruxd.system.text import some_of

# Even a hook of the user's may run a script from the checkout, which the merge has just changed.
_RUN_NOTHING = (*NO_HOOKS, "-c", "core.fsmonitor=false")


def advance(home: Repository, into: str, base: str, commit: str, lock: int) -> bool:
    """Moves the branch from `base` to `commit`, with its checkout. False if it has left `base`."""
    if home.tip(into) != base:
        return False
    checkout = clear_checkout(home, into, base, commit)
    try:
        if checkout:
            # The user's options may say --squash or a strategy, and either overrides --ff-only.
            plain = (*_RUN_NOTHING, "-c", f"branch.{into}.mergeOptions=")
            safely = ("--ff-only", "--no-overwrite-ignore", "--no-autostash")
            git(checkout, *plain, "merge", "--quiet", *safely, commit, holding=lock)
        else:
            move = ("update-ref", "-m", "cruxd merge", f"refs/heads/{into}", commit, base)
            git(home.top, *_RUN_NOTHING, *move, holding=lock)
    except Refusal:  # git may have failed only after it moved the branch
        if home.tip(into) == base:
            raise
    return home.contains(home.existing_tip(into), commit)


def has_merge_hook(home: Repository) -> bool:
    """Whether `git merge` would have run a hook. The one that LFS installs is not missed."""
    hook = home.top / git(home.top, "rev-parse", "--git-path", "hooks/post-merge")
    if not (hook.is_file() and os.access(hook, os.R_OK | os.X_OK)):
        return False
    lines = (line.strip() for line in hook.read_text(errors="replace").splitlines())
    return any(line and line[0] != "#" and not re.search("git.lfs", line) for line in lines)


def checkouts_of(home: Repository, into: str) -> list[Path]:
    with home.lock("worktrees"):  # git cannot list a worktree that is half made
        listing = git(home.top, "worktree", "list", "--porcelain")
    blocks = [block.split("\n") for block in listing.split("\n\n")]
    line = f"branch refs/heads/{into}"
    listed = [Path(block[0].removeprefix("worktree ")) for block in blocks if line in block]
    # For a submodule, git lists the git folder in place of the main checkout.
    found = [main_checkout(home.top) if path == home.common else path for path in listed]
    return [path for path in found if path and home.owns(path)]


def clear_checkout(home: Repository, into: str, base: str, commit: str) -> Path | None:
    """Where `into` is checked out, if anywhere. Refuses if the user's work there is in the way."""
    ref = f"refs/heads/{into}"
    for private in (home.common, *home.common.glob("worktrees/*")):
        for state in ("rebase-merge", "rebase-apply"):
            with suppress(OSError):
                if (private / state / "head-name").read_bytes().strip() == os.fsencode(ref):
                    raise Refusal(f"{into} is being rebased. Finish that, and merge again.")
    if not (checkouts := checkouts_of(home, into)):
        return None
    if len(checkouts) > 1:
        raise Refusal(f"{into} is checked out in {some_of(map(str, checkouts))}. Keep to one.")
    if files := _in_the_way(checkouts[0], base, commit):
        raise Refusal(
            f"The merge would overwrite uncommitted files in {checkouts[0]}: {some_of(files)}.\n"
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
