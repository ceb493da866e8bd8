"""What cruxd keeps in a repository's git folder: its locks, and where each branch began."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote

from cruxd.system import files
from cruxd.system.errors import Refusal
from cruxd.system.git import ask, commit_of, common_dir, git, nearest_checkout

NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "cruxd"), ("EMAIL", "cruxd@localhost"))
}


@dataclass(frozen=True)
class Origin:
    """How a thread's worktree was made. It is on disk before the branch or the folder is."""

    path: str
    asked: str | None  # the base as the caller named it
    base: str
    trunk: str | None  # the branch that the thread is likely to catch up with
    ready: bool  # until then nobody was given the folder, so it holds nobody's work


class Repository:
    def __init__(self, top: Path) -> None:
        if not top.is_dir():
            raise Refusal(
                f"The repository {top} is gone. Restore it, or `cruxd init` its new home."
            )
        # Git would fall back on a repository further up, and work on the wrong one.
        if nearest_checkout(top) != top.resolve():
            raise Refusal(f"{top} is not a git repository. Run `git init` there, or work in place.")
        self.top = top.resolve()
        self.common = common_dir(self.top)
        if not self.common.is_dir():
            raise Refusal(f"The repository of {top} is gone: {self.common}. Restore it first.")
        self.notes = self.common / "cruxd"

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[int]:
        """Excludes other threads and processes. The descriptor is for git's `holding`."""
        try:
            self.notes.mkdir(exist_ok=True)
            fd = os.open(self.notes / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise Refusal(f"Cannot write in {self.common}: {error.strerror}.") from error
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield fd
        finally:
            fcntl.flock(fd, fcntl.LOCK_UN)  # closing is not enough while a child has a copy
            os.close(fd)

    def tip(self, branch: str) -> str | None:
        """The branch's commit, if it exists. Refuses a name that git could misread."""
        ref = f"refs/heads/{branch}"
        odd = branch.startswith("-") or branch == "HEAD" or not branch.isprintable()
        if odd or ask(self.top, "check-ref-format", ref) is None:
            raise Refusal(f"{branch!r} is not a branch name.", "invalid")
        return commit_of(self.top, ref)

    def existing_tip(self, branch: str) -> str:
        if tip := self.tip(branch):
            return tip
        raise Refusal(
            f"{self.top} has no branch {branch}. `git branch` lists those it has.", "not_found"
        )

    def contains(self, tip: str, commit: str) -> bool:
        return ask(self.top, "merge-base", "--is-ancestor", commit, tip) is not None

    def owns(self, path: Path) -> bool:
        """Whether `path` is the top of one of this repository's checkouts."""
        return (path / ".git").exists() and common_dir(path) == self.common

    def origin(self, branch: str) -> Origin | None:
        try:
            return Origin(**json.loads(self._origin_file(branch).read_text()))
        except (OSError, ValueError, TypeError):
            return None

    def record(self, branch: str, origin: Origin) -> None:
        draft = self.notes / "draft"  # one name will do, under the worktrees lock
        files.write(draft, json.dumps(asdict(origin)).encode(), sync=True, mode=0o666)
        draft.replace(self._origin_file(branch))
        files.sync_dir(self.notes)

    def _origin_file(self, branch: str) -> Path:
        return self.notes / f"{quote(os.fsencode(branch), safe='')}.json"

    def entry(self, path: Path) -> Path | None:
        """The private git folder registered for a worktree, whose own folder may be gone."""
        for link in self.common.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                target = link.parent / os.fsdecode(link.read_bytes()).rstrip("\n")
                if target.parent.resolve() == path:
                    return link.parent
        return None

    def discard(self, path: Path) -> None:
        """Deletes a worktree in any state. `git worktree prune` would take the user's as well."""
        delete(path)
        self.unregister(path)

    def unregister(self, path: Path) -> None:
        if entry := self.entry(path):
            # In one step: half an entry could no longer be found, and would still upset git.
            delete(self.notes / "unregistered")
            delete(entry.rename(self.notes / "unregistered"))


def delete(folder: Path) -> None:
    """Deletes as much of a tree as it may, read-only folders included, as build tools leave."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        for parent, names, _ in os.walk(folder):
            for below in (Path(parent), *(Path(parent, name) for name in names)):
                with suppress(OSError):
                    if not below.is_symlink():
                        below.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def identity(cwd: Path) -> dict[str, str]:
    """The environment in which git can commit: as the user if it knows them, else as cruxd."""
    try:
        git(cwd, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT")
        git(cwd, "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
    except Refusal:
        return IDENTITY
    return {}
