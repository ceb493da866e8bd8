"""What cruxd keeps in a repository's git folder: its locks, and where each branch began."""

import fcntl
import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import quote

from cruxd.system import files
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete
from cruxd.system.git import ask, commit_of, common_dir, git, owning_checkout
from cruxd.system.text import span

NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
# Writes a commit's files and its index, on all cores. `--reset` or `-m` and the commits follow.
FILL = (
    *(*NO_HOOKS, "-c", "checkout.workers=0", "-c", "core.splitIndex=false"),
    *("read-tree", "-u", "--no-recurse-submodules"),
)
SNAPSHOT = "Uncommitted work"  # the message of a commit that holds it
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "cruxd"), ("EMAIL", "cruxd@localhost"))
}

_LOCK_PATIENCE = 600


class Busy(Refusal):
    """Another process held a lock for longer than the caller would wait."""


@dataclass(frozen=True)
class Origin:
    """How a thread's worktree was made. It is on disk before the branch or the folder is."""

    path: str
    asked: str | None  # the base as the caller named it
    base: str
    trunk: str | None  # the branch that the thread is likely to catch up with
    ready: bool  # until then nobody was given the folder, so it holds nobody's work
    carried: str | None = None  # the snapshot whose files it starts with, uncommitted
    attempts: list[str] = field(default_factory=list)  # the requests to start it afresh


class Repository:
    def __init__(self, top: Path) -> None:
        if not top.is_dir():
            raise Refusal(
                f"The repository {top} is gone. Restore it, or `cruxd init` its new home."
            )
        # Git would fall back on a repository further up, and work on the wrong one.
        if not (found := owning_checkout(top)):
            raise Refusal(f"{top} is not a git repository. Run `git init` there, or work in place.")
        self.top = found
        self.prefix = top.resolve().relative_to(found)  # the project's folder, in a monorepo
        self.common = common_dir(self.top)
        if not self.common.is_dir():
            raise Refusal(f"The repository of {top} is gone: {self.common}. Restore it first.")
        self.notes = self.common / "cruxd"

    @contextmanager
    def lock(self, name: str, *, patience: float = _LOCK_PATIENCE) -> Iterator[int]:
        """Excludes other threads and processes. The descriptor is for git's `holding`."""
        path = self.notes / f"{name}.lock"
        with ExitStack() as stack:
            try:
                self.notes.mkdir(exist_ok=True)
                fd = stack.enter_context(files.locked(path, patience))
            except TimeoutError:
                raise Busy(
                    f"Other git work in {self.top} has held {path} for {span(patience)}.\n"
                    f"`fuser -v {shlex.quote(str(path))}` shows what it is."
                ) from None
            except OSError as error:
                raise Refusal(f"Cannot write in {self.common}: {error.strerror}.") from error
            # Closing is not enough while a child has a copy.
            stack.callback(fcntl.flock, fd, fcntl.LOCK_UN)
            yield fd

    def lock_branch(
        self, branch: str, *, patience: float = _LOCK_PATIENCE
    ) -> AbstractContextManager[int]:
        """Excludes those who would make or remove the same thread's worktree."""
        return self.lock(self._origin_file(branch).stem, patience=patience)

    def branch_of(self, item: int) -> str:
        """`crux/ITEM`. Beside a branch `crux` or `crux/ITEM/x`, git allows only `crux-ITEM`."""
        usual, other = f"crux/{item}", f"crux-{item}"
        if self._origin_file(other).exists():
            return other
        if self._origin_file(usual).exists():
            return usual
        # A plain name matches all that is below it too, and a glob matches only the name itself.
        in_the_way = ("refs/heads/cru[x]", f"refs/heads/{usual}/")
        return other if git(self.top, "for-each-ref", "--count=1", *in_the_way) else usual

    def folder_in(self, worktree: Path) -> Path:
        """Where the project is in one of the repository's worktrees."""
        folder = worktree.resolve() / self.prefix
        if not folder.is_dir() or folder.resolve() != folder:
            raise Refusal(
                f"The project's folder, {self.prefix}, is not in the commit that {worktree} has.\n"
                "Commit it, or start from a base that has it."
            )
        return worktree / self.prefix

    def tip(self, branch: str) -> str | None:
        """The branch's commit, if it exists. Refuses a name that git could misread."""
        ref = f"refs/heads/{branch}"
        odd = branch.startswith("-") or branch == "HEAD" or not branch.isprintable()
        if odd or (item_of(branch) is None and ask(self.top, "check-ref-format", ref) is None):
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
        files.publish(self._origin_file(branch), json.dumps(asdict(origin)).encode(), mode=0o666)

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

    def unregister(self, path: Path) -> None:
        if entry := self.entry(path):
            delete(self.notes / "lent" / entry.name)
            # In one step: half an entry could no longer be found, and would still upset git.
            delete(self.notes / "unregistered")
            delete(entry.rename(self.notes / "unregistered"))


def item_of(branch: str) -> int | None:
    """The thread that a branch belongs to, going by its name."""
    return int(found[1]) if (found := re.fullmatch(r"crux[/-](\d+)", branch)) else None


def refs_of(branch: str) -> str:
    """The prefix of the refs that hold a thread's other work, such as its snapshots."""
    return f"refs/crux/{item_of(branch)}"


def identity(cwd: Path) -> dict[str, str]:
    """The environment in which git can commit: as the user if it knows them, else as cruxd."""
    try:
        git(cwd, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT")
        git(cwd, "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
    except Refusal:
        return IDENTITY
    return {}
