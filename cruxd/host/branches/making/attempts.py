"""Puts a thread's attempt aside, so that the thread can start afresh. Nothing is deleted.

The work goes under `refs/crux/ITEM/attempt-N`. The worktree moves to `ITEM.attempt-N`, with its
ignored files and its stashes, and stays there until `gc` removes it as it does any other.
"""

import os
from pathlib import Path

from cruxd.host.branches import survey
from cruxd.host.branches.checkout import Checkout
from cruxd.host.branches.repository import IDENTITY, NO_HOOKS, Repository, refs_of
from cruxd.system import files
from cruxd.system.git import commit_of, git


def set_aside(home: Repository, path: Path, branch: str, number: int) -> None:
    ref = f"{refs_of(branch)}/attempt-{number}"
    aside = path.with_name(f"{path.name}.attempt-{number}")
    if (entry := home.entry(path)) and home.owns(path):
        (checkout := Checkout(path)).adopt(home, branch)
        found = survey.of_worktree(path, None, ref)
        if found.head:
            checkout.main.git("update-ref", "--no-deref", "HEAD", found.head, env=IDENTITY)
        path.rename(aside)
    if entry:
        files.publish(entry / "gitdir", os.fsencode(aside / ".git") + b"\n", mode=0o644)
        if aside.exists():
            # The moved worktree must never again act on the branch, which is now the new one's.
            (old := Checkout(aside)).note("about", old.recall("about") | {"retired": True})
        else:  # the folder had been deleted, and the entry must let go of the branch
            git(entry, *NO_HOOKS, "update-ref", "--no-deref", "HEAD", "HEAD", env=IDENTITY)
    if tip := home.tip(branch):
        saved = commit_of(home.top, ref)
        if not (saved and home.contains(saved, tip)):
            name = f"{ref}-branch" if saved else ref
            git(home.top, *NO_HOOKS, "update-ref", name, tip, env=IDENTITY)
        git(home.top, *NO_HOOKS, "update-ref", "-d", f"refs/heads/{branch}", tip)
