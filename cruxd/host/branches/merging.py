"""Merges a thread's branch, once the project's `setup` and `test` pass on the merged result."""

from functools import partial
from pathlib import Path

import anyio.from_thread

from cruxd.config import Config
from cruxd.host.branches import project_commands, worktrees
from cruxd.host.branches.tested_merge import merge
from cruxd.host.runs import launch
from cruxd.protocol.branches.merging import MergeAnswer, MergeBranch
from cruxd.system.blocking import in_own_thread
from cruxd.system.text import one_line


async def merge_branch(state: Path, config: Config, details: MergeBranch) -> MergeAnswer:
    if details.by_lead:
        config.require_lead_may(details.project, "merge")
    project, branch = config.project(details.project), worktrees.branch_of(details.item)

    def check(merged: Path) -> str | None:
        if not project.test:
            return None
        return anyio.from_thread.run(
            project_commands.failure_of, state, project, "test", project.test, merged
        )

    work = partial(
        merge,
        launch.repo_of(state, config, details.project),
        branch,
        into=details.into,
        worktree=launch.worktree_path(state, details.project, details.item),
        scratch=state / "scratch",
        check=check,
        message=f"Merge {branch}: {one_line(details.title, 50)}",
        expect=details.expect,
    )
    merged = await in_own_thread(work)
    return MergeAnswer(
        status=merged.status,
        into=merged.into,
        head=merged.head,
        commit=merged.commit,
        detail=merged.detail,
        tested=bool(project.test) and merged.status in ("merged", "failed"),
    )
