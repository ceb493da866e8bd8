"""Runs a project's tests on a commit. Checks, gates and merges all come through here.

A pass is remembered as an empty file, named for the tree and the commands. A failure is not
remembered, so asking again runs the tests again.
"""

import hashlib
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio.from_thread

from cruxd.config import Project
from cruxd.host.branches import project_commands
from cruxd.host.branches.making import worktrees
from cruxd.host.branches.merges import combining
from cruxd.host.sandbox import allowances

_PASS_LIFE = 14 * 86400

_running: set[Path] = set()
_changed = threading.Condition()


@dataclass(frozen=True)
class Tester:
    """Its methods block, and must be called in one of anyio's worker threads."""

    state: Path
    repo: Path
    project: Project
    at_once: int = 0  # it waits while this many tests are running on the host; 0 for no limit

    def failure(self, commit: str, item: int) -> str | None:
        """Describes how `setup` or `test` fails at the commit. None if they pass."""
        if not self.project.test:
            return None
        mark = self._mark(commit)
        if mark.exists():
            return None
        with _turn(mark, self.at_once):
            if mark.exists():  # the same tree was being tested, and has passed meanwhile
                return None
            failure = self._run(commit, item, self.project.test)
            if failure is None:
                _remember(mark)
        return failure

    def _mark(self, commit: str) -> Path:
        project, tree = self.project, combining.tree_of(self.repo, commit)
        facts = [tree, str(self.repo), project.setup, project.test, project.env, project.pass_env]
        return self.state / "passes" / hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def _run(self, commit: str, item: int, command: str) -> str | None:
        with worktrees.detached(self.repo, commit, self.state / "scratch") as folder:
            # `setup` and `test` see the same variables here as in the thread's own runs.
            env = {**self.project.env, "CRUX_ITEM": str(item)}
            project = allowances.for_thread(self.state, self.project, item)
            project = project.model_copy(update={"env": env})
            return anyio.from_thread.run(
                project_commands.failure_of, self.state, project, "test", command, folder
            )


@contextmanager
def _turn(mark: Path, at_once: int) -> Iterator[None]:
    """Waits for a free slot, and for any test of the same tree to end."""
    with _changed:
        _changed.wait_for(lambda: mark not in _running and not 0 < at_once <= len(_running))
        _running.add(mark)
    try:
        yield
    finally:
        with _changed:
            _running.discard(mark)
            _changed.notify_all()


def _remember(mark: Path) -> None:
    with suppress(OSError):  # a pass that cannot be recorded only costs another run
        mark.parent.mkdir(0o700, exist_ok=True)
        mark.touch()
        for other in mark.parent.iterdir():
            if other.stat().st_mtime < time.time() - _PASS_LIFE:
                other.unlink()
