"""The files that a checkout is given: the user's local ones, and those that `setup` makes.

A run's keeper calls this module as a program, once `setup` has passed.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cruxd.host.branches import changes
from cruxd.host.branches.checkout import Checkout
from cruxd.host.branches.repository import Repository
from cruxd.system.errors import Refusal
from cruxd.system.git import git


def copy_local_files(home: Repository, checkout: Checkout) -> None:
    """Copies in the untracked files that `.worktreeinclude` names, and CLAUDE.local.md."""
    names = set()
    for folder in {Path(), home.prefix}:
        names.add(folder / "CLAUDE.local.md")
        if (home.top / folder / ".worktreeinclude").is_file():
            rules = "--exclude-per-directory=.worktreeinclude"
            listing = git(home.top / folder, "ls-files", "-z", "--others", "--ignored", rules)
            names |= {folder / name for name in listing.split("\0")[:-1]}
    prints, given = {}, checkout.recall("provided")
    for name in names:
        source, copy = home.top / name, checkout.top / name
        # The commit may be a worker's, with a link where the user has a folder.
        if not source.is_file() or copy.resolve() != copy:
            continue
        # A copy that nobody has touched follows the user's file, as when a secret is added.
        untouched = changes.is_as_given(given, checkout.top, str(name))
        if not copy.exists() or (untouched and source.stat().st_ctime > copy.stat().st_ctime):
            with suppress(FileExistsError, NotADirectoryError):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy)
                prints[str(name)] = changes.fingerprint(copy)
    changes.provide(checkout, prints)


def before_setup(checkout: Checkout) -> None:
    """Notes what is there already. If an earlier try failed, its note still holds."""
    if not checkout.recall("before-setup"):
        checkout.note("before-setup", {"files": changes.everything(checkout)})


def after_setup(checkout: Checkout) -> None:
    before, given = checkout.recall("before-setup").get("files", {}), checkout.recall("provided")
    made = {
        name: now
        for name, now in changes.everything(checkout).items()
        # A file that holds a worker's edit stays its work, even if `setup` then wrote to it.
        if name not in before or before[name] == given.get(name)
    }
    changes.provide(checkout, made)
    folders = {name: time.time_ns() for name in made if name.endswith("/")}
    checkout.note("setup-folders", folders | checkout.recall("setup-folders"))
    checkout.note("before-setup", {})


def others_among(checkout: Checkout, ignored: list[str]) -> list[str]:
    """Those of the ignored paths that were not provided, or have changed since."""
    given, folders = checkout.recall("provided"), checkout.recall("setup-folders")

    def is_new(name: str, made_at: int) -> bool:
        is_later = (checkout.top / name).lstat().st_ctime_ns > made_at
        return is_later and not changes.is_as_given(given, checkout.top, name)

    return [
        name
        for path in ignored
        for name in _files_in(checkout.top, path)
        if is_new(name, folders.get(path, 0))
    ]


def _files_in(top: Path, name: str) -> Iterator[str]:
    if not name.endswith("/"):
        yield name
        return
    for folder, _, names in os.walk(top / name):
        yield from (os.path.relpath(f"{folder}/{file}", top) for file in names)


if __name__ == "__main__":
    # The run goes on without the record, and what `setup` wrote then counts as work, and is kept.
    with suppress(Refusal, OSError):
        after_setup(Checkout(Path(sys.argv[1])))
