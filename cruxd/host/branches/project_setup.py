"""How a project's `setup` runs, whether a worker, a test or a deploy comes after it."""

import shlex
from pathlib import Path

from cruxd.config import Project
from cruxd.host.branches import worktrees


def script(project: Project, worktree: Path) -> str | None:
    """The line of `sh` that runs `setup`. None if there is none, or it has passed there already.

    It is a line of `sh` so that a run's keeper can carry it out while the daemon is down.
    """
    if not project.setup or (passed := worktrees.setup_marker(worktree)).exists():
        return None
    return f"sh -c {shlex.quote(project.setup)} </dev/null >&2 && : >{shlex.quote(str(passed))}"
