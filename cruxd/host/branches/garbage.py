"""Removes the worktrees and run folders that nothing needs any more.

Nothing goes on a guess. The server that is asked may be another than the one that ran a thread, or
may have lost its records, so only what it knows to be finished on this very host is removed.
"""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cruxd.config import Config
from cruxd.host.branches import removal
from cruxd.host.branches.making import spares
from cruxd.host.branches.repository import Repository
from cruxd.host.runs.folder import RunFolder, open_runs_of
from cruxd.host.setup import projects
from cruxd.protocol.branches.routes import Finished
from cruxd.system import identity
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete

# A name that starts with a dot is that of a worktree whose removal was killed.
_WORKTREE = re.compile(r"\.?(([0-9]{1,17})(?:\.attempt-[0-9]+)?)(\.removing)?")

Ask = Callable[[Sequence[int], Sequence[str]], Finished]  # takes threads and runs


@dataclass(frozen=True)
class Worktree:
    item: int
    path: str
    kept: str | None  # why
    ignored: list[str]  # the first thousand of its ignored files that `setup` did not make


@dataclass
class Swept:
    worktrees: list[Worktree] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)
    runs_removed: int = 0
    runs_kept: int = 0


def collect(
    state: Path, config: Config, ask: Ask, *, keep: float, with_ignored: bool, dry_run: bool
) -> Swept:
    trees = {
        path.with_name(name[1]): int(name[2])
        for path in state.glob("worktrees/*/*")
        if (name := _WORKTREE.fullmatch(path.name))
    }
    swept, repos = Swept(), projects.known(state, config.repos())
    for path, item in sorted(trees.items()):
        try:
            if not (repo := repos.get(path.parent.name)):
                raise Refusal(f"this host has no project {path.parent.name}")
            branch = (home := Repository(repo)).branch_of(item)
        except Refusal as refusal:
            swept.worktrees.append(Worktree(item, str(path), str(refusal), []))
            continue
        # Asked for each, as a thread may be reopened while the others are being deleted.
        finished = ask([item], [])
        if reason := _why_needed(state, home, item, finished):
            result = removal.Removal(reason)
        else:
            dropped = finished["closed"][0]["state"] == "dropped"
            result = removal.remove(
                repo, path, branch, dropped=dropped, with_ignored=with_ignored, dry_run=dry_run
            )
        swept.worktrees.append(Worktree(item, str(path), result.kept, result.ignored[:1000]))
    _sweep_runs(state, ask, swept, keep, dry_run)
    for spare in state.glob(f"worktrees/*/{spares.NAME}"):
        if _age(spare) >= keep and not dry_run:
            spares.discard(repos.get(spare.parent.name), spare)
    return swept


def _why_needed(state: Path, home: Repository, item: int, finished: Finished) -> str | None:
    if item in finished["open"]:
        return f"#{item} is open"
    if open_runs_of(state, item):
        return f"#{item} has a run on this machine"
    origin, host = home.origin(home.branch_of(item)), identity.folder_id(state)
    for thread in finished["closed"]:
        if thread["host"] == host and (origin is None or origin.base == thread["base"]):
            return None
    return f"the server does not know it as the worktree of #{item}"


def _sweep_runs(state: Path, ask: Ask, swept: Swept, keep: float, dry_run: bool) -> None:
    folders = [RunFolder(state, path.name) for path in state.glob("runs/delivered/*")]
    # A resume finds the folder of its conversation in its last run's record, so those of open
    # threads stay.
    done = set(ask([], [folder.run for folder in folders])["runs"]) if folders else set()
    for folder in folders:
        report = folder.final_path / "report.md"
        if report.exists() and folder.run in done:
            swept.reports.append(str(report))
        if folder.run not in done or report.exists() or _age(folder.final_path) < keep:
            swept.runs_kept += 1
            continue
        swept.runs_removed += 1
        if not dry_run:
            delete(folder.final_path)


def _age(folder: Path) -> float:
    return time.time() - folder.stat().st_mtime
