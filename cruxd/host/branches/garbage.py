"""Removes the worktrees and run folders that nothing needs any more."""

import re
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cruxd.config import Config
from cruxd.host.branches import removal, worktrees
from cruxd.host.branches.repository import delete
from cruxd.host.runs.folder import RunFolder
from cruxd.host.setup import projects

_WORKTREE = re.compile(r"\.?([0-9]{1,17})(\.removing)?")  # the latter if a gc was killed


@dataclass(frozen=True)
class Worktree:
    item: int
    path: str
    kept: str | None  # why


@dataclass
class Swept:
    worktrees: list[Worktree] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)
    runs_removed: int = 0
    runs_kept: int = 0


def collect(
    state: Path,
    config: Config,
    open_among: Callable[[Sequence[int]], Collection[int]],
    *,
    keep: float,
    dry_run: bool,
) -> Swept:
    """`open_among` asks the server which of these threads may yet run again."""
    trees = {
        path.with_name(name[1]): int(name[1])
        for path in state.glob("worktrees/*/*")
        if (name := _WORKTREE.fullmatch(path.name))
    }
    runs = {
        folder: spec.item if (spec := folder.spec()) else None
        for folder in (RunFolder(state, path.name) for path in state.glob("runs/delivered/*"))
    }
    live = set(open_among(sorted({*trees.values(), *filter(None, runs.values())})))
    swept, repos = Swept(), projects.known(state, config.repos())

    for path, item in sorted(trees.items()):
        repo, kept = repos.get(path.parent.name), None
        # Looked up for each, as a thread may be reopened while the others are being deleted.
        if item in live or open_among([item]):
            kept = f"#{item} is open"
        elif not repo:
            kept = f"this host has no project {path.parent.name}"
        else:
            kept = removal.remove(repo, path, worktrees.branch_of(item), dry_run=dry_run).kept
        swept.worktrees.append(Worktree(item, str(path), kept))

    for folder, thread in runs.items():
        report = folder.final_path / "report.md"
        if report.exists() and thread not in live:
            swept.reports.append(str(report))
        # A resume finds the folder of its conversation in its last run's record.
        if thread in live or report.exists() or _age(folder.final_path) < keep:
            swept.runs_kept += 1
            continue
        swept.runs_removed += 1
        if not dry_run:
            delete(folder.final_path)
    return swept


def _age(folder: Path) -> float:
    return time.time() - folder.stat().st_mtime
