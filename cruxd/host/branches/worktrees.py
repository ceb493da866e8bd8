"""Makes, finds and removes worktrees. Any step may be killed and repeated, and none loses work."""

import os
import secrets
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cruxd.host.branches.repository import NO_HOOKS, Origin, Repository, delete
from cruxd.system.errors import Refusal
from cruxd.system.git import ask, commit_of, git, git_dir, head, is_dirty, toplevel
from cruxd.system.git import branch as current_branch

_SETUP_MARKER = "cruxd-setup"
_UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "sequencer", "BISECT_LOG")


def branch_of(item: int) -> str:
    return f"crux/{item}"


def setup_marker(path: Path) -> Path:
    """The file whose presence says that `setup` has passed in this worktree."""
    return git_dir(path) / _SETUP_MARKER


def ensure(repo: Path, path: Path, branch: str, base: str | None, *, ours: bool) -> str:
    """Makes or finds a thread's worktree, and returns the commit that it is based on.

    `ours` says that an earlier call for this thread returned, so the branch is the thread's own.
    """
    home, path = Repository(repo), path.resolve()
    with home.lock("worktrees") as lock:
        tip, origin = home.tip(branch), home.origin(branch)
        if origin and not origin.ready and origin.path == str(path):
            if home.entry(path):  # git registers a worktree before it writes any file there
                home.discard(path)
            with suppress(OSError):
                (home.common / f"refs/heads/{branch}.lock").unlink()
        occupied = path.exists() and (path.is_file() or any(path.iterdir()))
        if occupied and not (home.owns(path) and home.entry(path)):
            raise Refusal(
                f"{path} has files, and is not a worktree of {repo}.\n"
                "Move it aside, or, if the repo has moved, run `git worktree repair` in the repo."
            )
        if not ours and (tip or occupied) and not _unused(origin, path, base, tip, occupied):
            raise _taken(home, path, branch, tip, occupied)

        entry = home.entry(path)
        if entry and not occupied:
            if ours:
                _restore(entry, path, lock)
                occupied = True
            elif reason := _unsaved(home, entry, path):
                raise Refusal(
                    f"A deleted worktree at {path} is still registered: {reason}.\n"
                    f"Save that, then run `git worktree remove {shlex.quote(str(path))}` in {repo}."
                )
            else:
                home.unregister(path)
        if origin is None or not (tip or occupied):
            origin = _choose_origin(home, path, base, tip)
        if not occupied:
            home.record(branch, replace(origin, path=str(path), ready=False))
            how = [branch] if tip else ["--no-track", "-b", branch, origin.base]
            git(home.top, "worktree", "add", "--quiet", str(path), *how, holding=lock)
        if toplevel(path) != path:
            raise Refusal(
                f"Git does not take {path} as the top of its worktree, so work would go astray.\n"
                f"Check `git config core.worktree` and `git worktree repair` in {repo}."
            )
        if (ready := replace(origin, path=str(path), ready=True)) != home.origin(branch):
            home.record(branch, ready)
        return origin.base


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


def _choose_origin(home: Repository, path: Path, base: str | None, tip: str | None) -> Origin:
    commit = commit_of(home.top, "HEAD" if base is None else base)
    if tip:  # the branch outlived the record of where it began
        commit = (commit and ask(home.top, "merge-base", commit, tip)) or tip
    if commit is None and head(home.top) is None:
        raise Refusal(f"{home.top} has no commits to branch from. Commit once, or use --in-place.")
    if commit is None:
        raise Refusal(f"{home.top} has no commit or branch {base!r}. Fetch it, or name another.")
    named = base and not base.startswith("crux/") and commit_of(home.top, f"refs/heads/{base}")
    return Origin(str(path), base, commit, base if named else current_branch(home.top), ready=False)


def _restore(entry: Path, path: Path, lock: int) -> None:
    """Refills a deleted folder from its entry, which keeps staged work and a detached HEAD."""
    (entry / _SETUP_MARKER).unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.restoring")
    delete(draft)
    draft.mkdir(parents=True)
    (draft / ".git").write_bytes(b"gitdir: " + os.fsencode(entry) + b"\n")
    git(draft, "checkout-index", "--all", holding=lock)
    draft.rename(path)


def remove(repo: Path, path: Path, branch: str, *, dry_run: bool = False) -> str | None:
    """Removes a clean, merged worktree, ignored files and all, or says why it is kept."""
    path = path.resolve()
    doomed = path.with_name(f".{path.name}.removing")
    try:
        home = Repository(repo)
        with home.lock("worktrees"):
            entry = home.entry(path)
            if path.exists() and not (entry and home.owns(path)):
                return f"it is not a linked worktree of {repo}"
            if entry and (reason := _unsaved(home, entry, path, home.tip(branch))):
                return reason
            if not dry_run:
                delete(doomed)
                if path.exists():
                    # In one step: a half-deleted worktree would look dirty, and stay for ever.
                    path.rename(doomed)
                home.unregister(path)
        if not dry_run:
            delete(doomed)
    except (Refusal, OSError) as error:
        return str(error) if path.exists() else None
    return None


def _unsaved(home: Repository, entry: Path, path: Path, tip: str | None = None) -> str | None:
    """What would be lost with this worktree, if anything. Its folder may be gone already."""
    if (entry / "locked").exists():
        return "it is locked (`git worktree unlock` frees it)"
    if any((entry / name).exists() for name in _UNFINISHED):
        return "a merge, rebase or bisect is under way in it"
    if (entry / "modules").exists():
        return "its submodules may have commits of their own"
    if (path / ".git").exists():
        if is_dirty(path):
            return "it has uncommitted changes"
        for line in git(path, "ls-files", "--stage", "-v", "-z").split("\0")[:-1]:
            facts, name = line.split("\t", 1)
            if facts[0] != "H" and os.path.lexists(path / name):
                return f"git was told not to look for changes in {name}"
            if facts[2:].startswith("160000") and (path / name / ".git").exists():
                return f"{name} in it is a repository of its own"
    elif git(entry, "diff-index", "--cached", "--name-only", "HEAD", "--"):
        return "it has staged changes"
    # A branch that the worker made for itself is no proof that its commits were merged.
    own = current_branch(entry)
    others = ["--exclude=crux/*", *([f"--exclude={own}"] if own else []), "--branches"]
    count = git(entry, "rev-list", "--count", "HEAD", tip or "HEAD", "--not", *others, "--")
    if count != "0":
        return f"it has {count} unmerged commit{'s' * (count != '1')}"
    return None


@contextmanager
def detached(repo: Path, commit: str, scratch: Path) -> Iterator[Path]:
    """A throwaway worktree at `commit`, in a new folder below `scratch`."""
    home = Repository(repo)
    found = commit_of(home.top, commit)
    if found is None:
        raise Refusal(f"{repo} has no commit {commit!r}. Fetch it, or name another.")
    name = f"throwaway-{secrets.token_hex(6)}"
    path = scratch.resolve() / name
    with ExitStack() as stack:
        with home.lock("worktrees") as lock:
            # Each throwaway holds a lock of its own, so those of killed processes can be told.
            for other in list(home.notes.glob("throwaway-*.lock")):
                with suppress(BlockingIOError), home.lock(other.stem, wait=False):
                    _throw_away(home, other.stem)
            stack.enter_context(home.lock(name))
            stack.callback(_finish, home, path)
            (home.notes / name).symlink_to(path)
            add = ("worktree", "add", "--quiet", "--detach", str(path), found)
            git(home.top, *NO_HOOKS, *add, holding=lock)
        yield path


def _finish(home: Repository, path: Path) -> None:
    delete(path)  # the slow part, which need not hold up new worktrees
    with home.lock("worktrees"):
        _throw_away(home, path.name)


def _throw_away(home: Repository, name: str) -> None:
    link = home.notes / name
    if link.is_symlink():
        home.discard(link.readlink())
        link.unlink()
    (home.notes / f"{name}.lock").unlink()
