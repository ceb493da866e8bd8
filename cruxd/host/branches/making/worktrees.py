"""Makes and finds worktrees. Any step may be killed and repeated, and none loses work."""

import os
import secrets
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cruxd.host.branches import provided, removal, submodules
from cruxd.host.branches.checkout import Checkout, forget_guard
from cruxd.host.branches.making import attempts, bases, spares
from cruxd.host.branches.repository import FILL, NO_HOOKS, Busy, Origin, Repository
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete
from cruxd.system.git import commit_of, git, git_dir, head, is_dirty, toplevel

_SETUP_MARKER = "cruxd-setup"


def setup_marker(path: Path) -> Path:
    """The file that says which `setup` has passed in this worktree."""
    return git_dir(path) / _SETUP_MARKER


def ensure(
    repo: Path,
    path: Path,
    branch: str,
    base: str | None,
    *,
    ours: bool,
    trunk: str | None = None,
    attempt: str | None = None,
) -> str:
    """Makes or finds a thread's worktree, and returns the commit that it is based on.

    `ours` says that an earlier call for this thread returned, so the branch is the thread's own.
    The first call that names a new `attempt` starts the thread afresh.
    """
    home, path = Repository(repo), path.resolve()
    with home.lock_branch(branch) as lock:
        origin = home.origin(branch)
        if origin and not origin.ready and origin.path == str(path):
            _discard(home, path)
            with suppress(OSError):
                (home.common / f"refs/heads/{branch}.lock").unlink()
        if origin and ours and attempt and attempt not in origin.attempts:
            origin = _start_afresh(home, path, branch, origin, base, attempt)
        tip = home.tip(branch)
        occupied = _reclaim(home, path, branch, origin, base, tip, ours=ours, lock=lock)
        if origin is None or not (tip or occupied or (ours and attempt in origin.attempts)):
            origin = bases.choose(home, path, base, trunk, tip)
            origin = replace(origin, attempts=[attempt] if attempt else [])
        if occupied:
            _go_on(home, path, branch)
        else:
            home.record(branch, replace(origin, path=str(path), ready=False))
            how = [branch] if tip else ["--no-track", "-b", branch, origin.base]
            _make(home, path, how, tip or origin.base, branch, lock)
            if origin.carried and not (origin.ready or tip not in (None, origin.base)):
                _carry(path, origin.base, origin.carried, lock)
        if (ready := replace(origin, path=str(path), ready=True)) != home.origin(branch):
            home.record(branch, ready)
        return origin.base


def _start_afresh(
    home: Repository, path: Path, branch: str, old: Origin, base: str | None, attempt: str
) -> Origin:
    # A base that cannot be had is refused while the old attempt is still in place.
    new = bases.choose(home, path, base, old.trunk, None) if base else old
    attempts.set_aside(home, path, branch, len(old.attempts) + 1)
    home.record(branch, new := replace(new, ready=False, attempts=[*old.attempts, attempt]))
    return new


def _reclaim(
    home: Repository,
    path: Path,
    branch: str,
    origin: Origin | None,
    base: str | None,
    tip: str | None,
    *,
    ours: bool,
    lock: int,
) -> bool:
    """Whether the thread has a worktree at `path`. Refuses if what is there is someone else's."""
    occupied = path.exists() and (path.is_file() or any(path.iterdir()))
    entry = home.entry(path) if occupied or tip else None
    if occupied and ours and entry and not os.path.lexists(path / ".git"):
        _link(path, entry)
    if occupied and not (home.owns(path) and entry):
        raise Refusal(
            f"{path} has files, and is not a worktree of {home.top}.\n"
            "Move it aside, or, if the repo has moved, run `git worktree repair` in the repo."
        )
    if not ours and (tip or occupied) and not _unused(origin, path, base, tip, occupied):
        raise _taken(home, path, branch, tip, occupied)
    if occupied or not (entry := entry or home.entry(path)):
        return occupied
    if ours:
        _restore(entry, path, lock)
    elif reason := removal.unsaved(home, entry, path):
        raise Refusal(
            f"A deleted worktree at {path} is still registered: {reason}.\n"
            f"Save that, then run `git worktree remove {shlex.quote(str(path))}` in {home.top}."
        )
    else:
        _discard(home, path)
    return ours


def _unused(
    origin: Origin | None, path: Path, base: str | None, tip: str | None, occupied: bool
) -> bool:
    """Whether what exists is just what this same call leaves, before any worker has run in it."""
    if origin is None or (origin.path, origin.asked, origin.base) != (str(path), base, tip):
        return False
    if not occupied:
        return not origin.ready
    return head(path) == tip and not (setup_marker(path).exists() and is_dirty(path))


def _taken(home: Repository, path: Path, branch: str, tip: str | None, occupied: bool) -> Refusal:
    steps = [f"git branch -m {branch} old/{branch}"] if tip else []
    if occupied:
        steps.append(shlex.join(["git", "worktree", "move", str(path), f"{path}-old"]))
    what = f"branch {branch}" if tip else f"worktree at {path}"
    return Refusal(
        f"{home.top} already has a {what} that is not this thread's, perhaps from an older "
        f"database.\nKeep it under another name: `{' && '.join(steps)}`."
    )


def _make(
    home: Repository, path: Path, how: list[str], commit: str, branch: str | None, lock: int
) -> None:
    """Registers a worktree and fills it. No hook runs, as the commit may be a worker's."""
    # Only the quick step holds up other threads. A filter may take any time to write the files.
    with home.lock("worktrees") as shared:
        add = ("worktree", "add", "--quiet", "--no-checkout", str(path), *how)
        git(home.top, *NO_HOOKS, *add, holding=shared)
    _require_top(home, path)
    users = (checkout := Checkout(path)).adopt(home, branch)
    if not (branch and spares.take(home, checkout, commit, users)):
        git(path, *FILL, "--reset", commit, holding=lock)
    _furnish(home, checkout)


def _furnish(home: Repository, checkout: Checkout) -> None:
    submodules.fill(checkout)
    provided.copy_local_files(home, checkout)


def _go_on(home: Repository, path: Path, branch: str) -> None:
    _require_top(home, path)
    with (checkout := Checkout(path)).locked():
        checkout.adopt(home, branch)
        _furnish(home, checkout)


def _require_top(home: Repository, path: Path) -> None:
    if toplevel(path) != path:
        raise Refusal(
            f"Git does not take {path} as the top of its worktree, so work would go astray.\n"
            f"Check `git config core.worktree` and `git worktree repair` in {home.top}."
        )


def _carry(path: Path, base: str, snapshot: str, lock: int) -> None:
    """Lays a snapshot's files over its parent, and leaves them uncommitted."""
    git(path, *FILL, "-m", base, snapshot, holding=lock)
    git(path, *NO_HOOKS, "reset", "--quiet", holding=lock)


def _link(folder: Path, entry: Path) -> None:
    (folder / ".git").write_bytes(b"gitdir: " + os.fsencode(entry) + b"\n")


def _restore(entry: Path, path: Path, lock: int) -> None:
    """Refills a deleted folder from its entry, which keeps staged work and a detached HEAD."""
    for name in (_SETUP_MARKER, "cruxd/modules.json", "cruxd/provided.json"):
        (entry / name).unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.restoring")
    delete(draft)
    draft.mkdir(parents=True)
    _link(draft, entry)
    git(draft, *NO_HOOKS, "checkout-index", "--all", holding=lock)
    draft.rename(path)


def _discard(home: Repository, path: Path) -> None:
    """Deletes a worktree in any state. `git worktree prune` would take the user's as well."""
    if entry := home.entry(path):  # git registers a worktree before it writes any file there
        delete(path)  # the slow part, which need not hold up new worktrees
        with home.lock("worktrees"):
            forget_guard(home.top, entry)
            home.unregister(path)


@contextmanager
def detached(repo: Path, commit: str, scratch: Path) -> Iterator[Path]:
    """The project's folder in a throwaway worktree at `commit`, which is made below `scratch`."""
    home = Repository(repo)
    found = commit_of(home.top, commit)
    if found is None:
        raise Refusal(f"{repo} has no commit {commit!r}. Fetch it, or name another.")
    name = f"throwaway-{secrets.token_hex(6)}"
    path = scratch.resolve() / name
    with ExitStack() as stack:
        with home.lock("throwaways"):
            # Each throwaway holds a lock of its own, so those of killed processes can be told.
            for other in list(home.notes.glob("throwaway-*.lock")):
                with suppress(Busy), home.lock(other.stem, patience=0):
                    _throw_away(home, other.stem)
            lock = stack.enter_context(home.lock(name))
        stack.callback(_throw_away, home, name)
        (home.notes / name).symlink_to(path)
        _make(home, path, ["--detach", found], found, None, lock)
        yield home.folder_in(path)


def _throw_away(home: Repository, name: str) -> None:
    link = home.notes / name
    if link.is_symlink():
        _discard(home, link.readlink())
        delete(link.readlink())
        link.unlink()
    (home.notes / f"{name}.lock").unlink(missing_ok=True)
