"""Reads a thread's work for `diff`, wherever that was typed."""

from functools import partial
from pathlib import Path

from cruxd.config import Config
from cruxd.host.branches import survey, worktrees
from cruxd.host.runs import launch
from cruxd.protocol.branches.diffs import DiffBranch
from cruxd.protocol.branches.routes import Patch
from cruxd.protocol.wire import TEXT_LIMIT
from cruxd.system.blocking import in_own_thread


async def diff_branch(state: Path, config: Config, details: DiffBranch) -> Patch:
    repo = launch.repo_of(state, config, details.project)
    path = launch.worktree_path(state, details.project, details.item)
    branch = worktrees.branch_of(details.item)
    read = partial(survey.diff, repo, path, branch, details.base, stat=details.stat)
    text = await in_own_thread(read)
    return {
        "item": details.item,
        "branch": branch,
        "base": details.base,
        "workdir": str(path if path.is_dir() else repo),
        "diff": text[:TEXT_LIMIT],
        "cut": len(text) > TEXT_LIMIT,
    }
