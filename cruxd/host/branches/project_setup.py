"""How a project's `setup` runs, whether a worker, a test or a deploy comes after it."""

import hashlib
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cruxd.config import Project
from cruxd.host.branches import provided
from cruxd.host.branches.checkout import Checkout
from cruxd.host.branches.making import worktrees

Wrap = Callable[[list[str]], Sequence[str]]


def script(project: Project, folder: Path, wrap: Wrap = list) -> str | None:
    """The line of `sh` that runs `setup`. None if there is none, or it has passed there as it is.

    It is a line of `sh` so that a run's keeper can carry it out while the daemon is down. `wrap`
    confines the command itself, and the bookkeeping after it stays outside.
    """
    checkout = Checkout.holding(folder)
    run = project.setup and f"{shlex.join(wrap(['sh', '-c', project.setup]))} </dev/null >&2"
    if not (checkout and checkout.branch):  # a throwaway checkout is used only once
        return run or None
    marker = worktrees.setup_marker(checkout.top)
    mark = hashlib.sha256(os.fsencode(project.setup or "")).hexdigest()
    if marker.exists() and not marker.read_text():  # 0.1.0 did not record which command passed
        marker.write_text(mark)
    if not run or (marker.exists() and marker.read_text() == mark):
        checkout.note("before-setup", {})
        return None
    provided.before_setup(checkout)
    # The worker's variables could make Python or git load something from the worktree.
    own = [f"{n}={os.environ[n]}" for n in ("PATH", "HOME", "XDG_CONFIG_HOME") if n in os.environ]
    record = [sys.executable, "-P", "-m", provided.__name__, str(checkout.top)]
    passed = f"printf {mark} >{shlex.quote(str(marker))}"
    return f"{run} && (cd / && {shlex.join(['/usr/bin/env', '-i', *own, *record])}) && {passed}"
