"""Decides the folder that a run works in, and makes its worktree if one is due."""

import os
from dataclasses import dataclass
from pathlib import Path

from cruxd.config import Config
from cruxd.host.branches.making import joining, spares, worktrees
from cruxd.host.branches.repository import Repository
from cruxd.host.places import repo_of, worktree_path
from cruxd.host.runs.folder import spec_of
from cruxd.protocol.hosts.polling import Assignment
from cruxd.system import git
from cruxd.system.errors import Refusal


@dataclass(frozen=True)
class Place:
    workdir: Path
    branch: str | None = None
    base: str | None = None


class NoPlace(Refusal):
    """The project's folder is gone, or no worktree could be made of it."""


def place(state: Path, config: Config, assignment: Assignment, here: Path | None) -> Place:
    """`here` is a foreground supervisor's folder."""
    try:
        return _place(state, config, assignment, here)
    except Refusal as refusal:
        raise NoPlace(str(refusal)) from None


def _place(state: Path, config: Config, assignment: Assignment, here: Path | None) -> Place:
    if assignment.in_place:
        before = spec_of(state, assignment.resume_run)
        if before and before.workdir and os.path.isdir(before.workdir):
            # An agent CLI may find a conversation only from the folder in which it began.
            return Place(Path(before.workdir))
        return Place(here or repo_of(state, config, assignment.project))
    repo = repo_of(state, config, assignment.project)
    if assignment.item is None or not (assignment.has_worktree or git.nearest_checkout(repo)):
        return Place(repo)
    home, path = Repository(repo), worktree_path(state, assignment.project, assignment.item)
    branch, options = home.branch_of(assignment.item), assignment.options
    start = options.base  # A thread that has a worktree keeps its base, unless another is named.
    if not assignment.has_worktree:
        start = start or config.project(assignment.project).base or options.trunk
        if start and options.also:
            start = joining.joined(home, start, options.also)
    base = worktrees.ensure(
        repo,
        path,
        branch,
        start,
        ours=assignment.has_worktree,
        trunk=options.trunk,
        attempt=options.attempt,
    )
    if not (here or assignment.has_worktree):
        spares.replenish_soon(repo, path.resolve())
    return Place(home.folder_in(path), branch, base)
