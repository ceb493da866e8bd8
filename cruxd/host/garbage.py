"""Removes the worktrees and run folders that nothing needs any more."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cruxd.config import Config
from cruxd.host import projects, worktrees
from cruxd.host.folder import RunFolder, open_runs
from cruxd.host.repository import delete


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
    trees = {path: int(path.name) for path in state.glob("worktrees/*/*") if path.name.isdecimal()}
    runs = {
        folder: spec.item if (spec := folder.spec()) else None
        for folder in (RunFolder(state, path.name) for path in state.glob("runs/delivered/*"))
    }
    live = set(open_among(sorted({*trees.values(), *filter(None, runs.values())})))
    swept, repos = Swept(), projects.known(state, config.repos())

    for path, item in sorted(trees.items()):
        repo, kept = repos.get(path.parent.name), None
        # Looked up for each, as a thread may be reopened while the others are being deleted.
        if item in live or open_among([item]) or _is_worked_on(state, item):
            kept = f"#{item} is open"
        elif not repo:
            kept = f"this host has no project {path.parent.name}"
        else:
            kept = worktrees.remove(repo, path, f"crux/{item}", dry_run=dry_run)
        swept.worktrees.append(Worktree(item, str(path), kept))

    for folder, thread in runs.items():
        report = folder.final_path / "report.md"
        if report.exists():
            swept.reports.append(str(report))
        # A resume finds the folder of its conversation in its last run's record.
        if thread in live or report.exists() or _age(folder.final_path) < keep:
            swept.runs_kept += 1
            continue
        swept.runs_removed += 1
        if not dry_run:
            delete(folder.final_path)
    return swept


def _is_worked_on(state: Path, item: int) -> bool:
    return any(spec.item == item for run in open_runs(state) if (spec := run.spec()))


def _age(folder: Path) -> float:
    return time.time() - folder.stat().st_mtime
