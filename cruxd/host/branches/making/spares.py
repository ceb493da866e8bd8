"""Keeps one checkout of a large project ready, so that a new worktree is a rename away.

A spare is a folder of files and their index, beside the project's worktrees. Git does not know of
it. Its `about` file is written last and removed first, so a spare that has one is whole.
"""

import hashlib
import os
import shutil
import threading
import time
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from cruxd.host.branches import settings
from cruxd.host.branches.checkout import Checkout
from cruxd.host.branches.repository import FILL, Busy, Repository
from cruxd.system import files
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete
from cruxd.system.git import commit_of, git, head, is_large, nearest_checkout
from cruxd.system.linux.processes import boot_id

NAME = ".spare"
_PATIENCE = 30  # seconds to wait for a spare that is half made, which beats starting another
_HEAD_START = 1  # seconds in which the run that took the last spare has the machine to itself


def take(home: Repository, checkout: Checkout, commit: str, users: settings.Settings) -> bool:
    """Moves the spare's files into an empty worktree, if there is one and it suits `commit`."""
    spare = checkout.top.with_name(NAME)
    if not spare.exists():
        return False
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(_lock(home, spare, _PATIENCE))
            made_at, mark = (spare / "about").read_text().split()
        except (Busy, OSError, ValueError):
            return False
        (spare / "about").unlink()
        if mark != _mark(home, users) or not _differ_only_in_content(home, made_at, commit):
            return False
        files.write(spare / "tree/.git", (checkout.top / ".git").read_bytes(), mode=0o644)
        (checkout.top / ".git").unlink()
        (spare / "tree").rename(checkout.top)
        shutil.move(spare / "index", checkout.entry / "index")
        if made_at != commit:
            git(checkout.top, *FILL, "-m", made_at, commit, holding=lock)
    return True


def _differ_only_in_content(home: Repository, old: str, new: str) -> bool:
    """Other attributes would have had the unchanged files written differently."""
    if old == new:
        return True
    compare = ("diff-tree", "-r", "--name-only", old, new, "--", ":(glob)**/.gitattributes")
    return commit_of(home.top, old) is not None and not git(home.top, *compare)


def replenish_soon(repo: Path, beside: Path) -> None:
    """Makes the next spare in the background. A small project is quick enough without one."""
    if is_large(beside):
        timer = threading.Timer(_HEAD_START, replenish, (repo, beside.with_name(NAME)))
        timer.daemon = True
        timer.start()


def replenish(repo: Path, spare: Path) -> None:
    # A spare only saves time, so whatever goes wrong is left for a real checkout to report.
    with suppress(Refusal, OSError), _lock(home := Repository(repo), spare) as lock:
        users, commit = settings.read(home.top), head(home.top)
        is_sparse = dict(users).get("core.sparsecheckout", "false") != "false"
        if (spare / "about").exists() or not commit or is_sparse:
            return
        delete(spare)
        (tree := spare / "tree").mkdir(parents=True)
        aim = (f"--git-dir={home.common}", f"--work-tree={tree}")
        plain = ("-c", "core.fsmonitor=false", "-c", "core.sparseCheckout=false")
        env = {"GIT_INDEX_FILE": str(spare / "index")}
        git(tree, *aim, *plain, *FILL, "--reset", commit, env=env, holding=lock)
        # Git rereads every file that is as new as its index, in case it changed in that second.
        # Nothing can have touched these, so the index is dated just after them.
        os.utime(spare / "index", (after := int(time.time()) + 1, after))
        time.sleep(max(0, after - time.time()))
        files.publish(spare / "about", f"{commit} {_mark(home, users)}".encode())


def discard(repo: Path | None, spare: Path) -> None:
    """Deletes a spare, unless it is being made or taken just now."""
    with suppress(Busy), ExitStack() as stack:
        if repo and nearest_checkout(repo):
            stack.enter_context(_lock(Repository(repo), spare))
        (spare / "about").unlink(missing_ok=True)
        delete(spare)


def _lock(home: Repository, spare: Path, patience: float = 0) -> AbstractContextManager[int]:
    return home.lock(f"spare-{spare.parent.name}", patience=patience)


def _mark(home: Repository, users: settings.Settings) -> str:
    """A fingerprint of all that decides how a commit becomes files.

    The files are not fsynced, so they are not trusted after a restart of the machine either.
    """
    deciding = (pair for pair in users if pair[0].startswith(("core.", "filter.")))
    facts: list[object] = [home.common, boot_id(), *deciding]
    with suppress(OSError):
        facts.append((home.common / "info/attributes").read_bytes())
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
