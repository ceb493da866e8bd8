"""Gathers a change's evidence: the state of its worktree, and whether its commands pass."""

from functools import partial
from pathlib import Path

import anyio.from_thread

from cruxd.config import Config, Project
from cruxd.host import places
from cruxd.host.branches import changes, project_commands, remotes
from cruxd.host.branches.making import worktrees
from cruxd.host.branches.repository import Repository
from cruxd.protocol.changes.evidence import Look, Seen, Tried, TryGate
from cruxd.system import git, paths
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal

_SETTINGS = {"deploy": "deploy", "live-test": "live_test"}


async def look_at_change(state: Path, config: Config, details: Look) -> Seen:
    return await in_own_thread(partial(_look, state, config, details))


def _look(state: Path, config: Config, asked: Look) -> Seen:
    repo = places.repo_of(state, config, asked.project)
    branch = (home := Repository(repo)).branch_of(asked.item)
    path = places.worktree_path(state, asked.project, asked.item)
    project, base = config.project(asked.project), None
    if asked.make:
        base = worktrees.ensure(repo, path, branch, project.base, ours=asked.has_branch)
    head, there, unsaved = home.tip(branch), home.owns(path), None
    if there and git.head(path) != head:
        unsaved = f"its worktree is not at the tip of {branch}"
    elif there and changes.of(path).paths:
        unsaved = "its worktree has uncommitted changes"
    pushed, trouble = False, None
    if asked.merged and asked.into:
        try:
            pushed = remotes.remote_has(repo, asked.merged, asked.into, project.remote)
        except Refusal as refusal:
            trouble = str(refusal)
    return Seen(
        branch=branch,
        workdir=str(path),
        base=base,
        head=head,
        has_worktree=there,
        unsaved=unsaved,
        pushed=pushed,
        trouble=trouble,
    )


async def try_gate(state: Path, config: Config, details: TryGate) -> Tried:
    project, repo = config.project(details.project), places.repo_of(state, config, details.project)
    if details.by_lead and details.gate in ("push", "deploy"):
        config.require_lead_may(details.project, details.gate)
    if details.gate == "push":
        work = partial(_push, repo, project.remote, details)
    else:
        work = partial(_run_command, state, repo, project, details)
    return Tried(failure=await in_own_thread(work))


def _push(repo: Path, remote: str, asked: TryGate) -> str | None:
    assert asked.commit and asked.into
    if not remotes.remote_has(repo, asked.commit, asked.into, remote):
        remotes.push(repo, asked.into, remote)
    if remotes.remote_has(repo, asked.commit, asked.into, remote):
        return None
    return f"{asked.into} was pushed to {remote}, but it no longer has {asked.commit[:12]}."


def _run_command(state: Path, repo: Path, project: Project, asked: TryGate) -> str | None:
    """Runs a gate's command in a fresh checkout, so that no uncommitted file can sway it."""
    setting = _SETTINGS[asked.gate]
    if not (command := getattr(project, setting)):
        raise Refusal(
            f"The {asked.gate} gate has no command. Set projects.{asked.project}.{setting} in "
            f"{paths.config_file()}, or leave the gate out."
        )
    with worktrees.detached(repo, asked.commit or asked.head, state / "scratch") as folder:
        return anyio.from_thread.run(
            project_commands.failure_of, state, project, setting, command, folder
        )
