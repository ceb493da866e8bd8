"""A worktree that cruxd made, as it is seen from outside the sandbox.

It is a linked worktree of the user's repository. cruxd keeps what it knows of it in the worktree's
entry, the folder `.git/worktrees/NAME` of that repository, which no confined worker can reach:

    cruxd-setup          a fingerprint of the `setup` command that last passed here
    cruxd/guard          settings that keep git from running the worker's files
    cruxd/provided.json  the files that cruxd and `setup` put there, which are nobody's work
    cruxd/modules.json   the submodules that were filled
    cruxd/own/           the thread's own repository, which the sandbox shows in the entry's place
    cruxd/exchanged.json where the two repositories stood when they last exchanged commits
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cruxd.host.branches import settings
from cruxd.host.branches.repository import NO_HOOKS, Busy, Repository
from cruxd.system import files, git_config
from cruxd.system.git import ask, common_dir, git, git_dir

_LOCK_PATIENCE = 600


@dataclass(frozen=True)
class Part:
    """A checkout or one of its submodules: a folder of files, and the git folder that tracks it."""

    work: Path
    gitdir: Path
    source: Path  # the user's own checkout of the same repository

    def git(
        self,
        *args: str,
        env: Mapping[str, str] | None = None,
        records: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> str:
        return git(self.work, *self._aim(), *args, env=env, records=records, timeout=timeout)

    def ask(self, *args: str) -> str | None:
        return ask(self.work, *self._aim(), *args)

    def head(self) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "HEAD")

    def contains(self, tip: str, commit: str) -> bool:
        return tip == commit or self.ask("merge-base", "--is-ancestor", commit, tip) is not None

    def _aim(self) -> tuple[str, ...]:
        """Both folders are named, so that no `.git` which a worker has put there is followed."""
        return (f"--git-dir={self.gitdir}", f"--work-tree={self.work}", *NO_HOOKS)


class Checkout:
    def __init__(self, top: Path) -> None:
        self.top = top
        self.entry = git_dir(top)
        self.common = common_dir(top)
        self.notes = self.entry / "cruxd"
        self.own = self.notes / "own"
        self.lent = self.common / "cruxd" / "lent" / self.entry.name

    @classmethod
    def holding(cls, folder: Path) -> "Checkout | None":
        """The checkout of cruxd's that `folder` is in. A worker can only imitate one further in."""
        for top in (*reversed(folder.parents), folder):
            if (top / ".git").is_file() and (git_dir(top) / "cruxd" / "about.json").exists():
                return cls(top.resolve())
        return None

    @property
    def branch(self) -> str | None:
        """The thread's branch. A throwaway checkout has none."""
        branch: str | None = self.recall("about").get("branch")
        return branch

    @property
    def main(self) -> Part:
        return Part(self.top, self.entry, Path(self.recall("about").get("source", self.top)))

    def modules(self) -> list[Part]:
        """The filled submodules that are still where they were put, outermost first."""
        parts = (
            Part(self.top / name, self.entry / gitdir, self.main.source / name)
            for name, gitdir in self.recall("modules").items()
        )
        return [part for part in parts if part.work.is_dir() and part.work.resolve() == part.work]

    def parts(self) -> list[Part]:
        return [self.main, *self.modules()]

    def name_of(self, part: Part, name: str) -> str:
        """A path within one of the parts, as it is named from the top of the checkout."""
        return f"{part.work.relative_to(self.top)}/{name}".removeprefix("./")

    def recall(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.notes / f"{name}.json").read_bytes()))
        except FileNotFoundError:
            return {}

    def note(self, name: str, facts: Mapping[str, object]) -> None:
        if facts != self.recall(name):
            self.notes.mkdir(exist_ok=True)
            files.publish(self.notes / f"{name}.json", json.dumps(facts).encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps the next run from starting while the work of the last is still being saved."""
        self.notes.mkdir(exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self.notes / "lock", _LOCK_PATIENCE))
            except TimeoutError:
                raise Busy(f"Git is still saving the last run's work in {self.top}.") from None
            yield

    def wait_until_saved(self) -> None:
        """Returns once git has finished with the last run's work, if its outcome went ahead."""
        if files.is_locked(self.notes / "lock"):
            with self.locked():
                return

    def adopt(self, home: Repository, branch: str | None) -> git_config.Settings:
        """Marks the worktree as cruxd's, and guards it. Returns the user's settings."""
        self.note("about", {"source": str(home.top), "prefix": str(home.prefix), "branch": branch})
        users, file = settings.read(home.top), self.notes / "guard"
        overrides = settings.guard(users, home.top)
        if overrides or file.exists():
            files.publish(file, git_config.as_file(overrides), mode=0o644)
        if overrides and not self._obeys(overrides):
            # A worktree has no configuration of its own, short of changing the repository's format.
            # The last value wins, so the line that includes the guard moves to the end of the file.
            with home.lock("worktrees"):
                forget_guard(home.top, self.entry)
                path = os.path.relpath(file, self.common)
                git(home.top, "config", "--local", f"{_guard_section(self.entry)}.path", path)
            if not self._obeys(overrides):  # it does have its own, which is read later still
                git(self.top, "config", "--worktree", "--add", "include.path", "cruxd/guard")
        if (keys := self.common / "git-crypt").is_dir() and not (self.entry / keys.name).exists():
            (self.entry / keys.name).symlink_to(f"../../{keys.name}")  # git-crypt looks only here
        return users

    def _obeys(self, overrides: git_config.Settings) -> bool:
        return dict(overrides).items() <= dict(settings.read(self.top)).items()


def _guard_section(entry: Path) -> str:
    return f"includeIf.gitdir:worktrees/{entry.name}"


def forget_guard(source: Path, entry: Path) -> None:
    """Takes a worktree's line out of the user's configuration. Hold the `worktrees` lock."""
    section = _guard_section(entry)
    if (entry / "cruxd" / "guard").exists() and ask(source, "config", f"{section}.path"):
        git(source, "config", "--local", "--remove-section", section)
