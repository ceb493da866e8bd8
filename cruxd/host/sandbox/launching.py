"""Decides what a run's sandbox is shown, from what that kind of run may do."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cruxd.agents.interface import Agent, Invocation, Request
from cruxd.config import Project
from cruxd.host.runs.folder import RunFolder
from cruxd.host.sandbox import checkouts, confining, runs
from cruxd.system import children
from cruxd.system.sandbox import bubblewrap, mounts
from cruxd.system.sandbox.mounts import Mount


def confine(
    folder: RunFolder,
    project: Project,
    agent: Agent,
    request: Request,
    invocation: Invocation,
    command: children.Command,
    timeout: float = 0,
) -> tuple[children.Command, Callable[[list[str]], list[str]]]:
    """The agent's command in its sandbox, and a function that confines `setup` likewise."""
    workdir, home = Path(request.workdir).resolve(), bubblewrap.home_of(command.env)
    footprint, may = agent.footprint(request, invocation), request.access
    guarded: list[Path] = []
    if not may.edits:
        project = project.model_copy(update={"write": []})
        checkout = checkouts.for_reading(workdir, home)
    elif request.repo:
        checkout = checkouts.of_worktree(workdir)
    else:
        checkout, guarded = checkouts.in_place(workdir, home)
        for name in footprint.guarded_in_checkout:
            with suppress(OSError):  # An empty folder is nothing to git.
                (workdir / name).mkdir()
            guarded.append(workdir / name)

    own = Path(request.folder)
    own.mkdir(0o700, exist_ok=True)
    shown = [*checkout, Mount(own, own), *mounts.reading(map(Path, (*may.files, *may.folders)))]
    if request.inbox:
        inbox = Path(request.inbox)
        shown += [Mount(inbox, inbox), *mounts.writing([inbox / "taken"])]

    def confine_setup(argv: list[str]) -> list[str]:
        setup, record = command._replace(argv=argv), runs.record_of(folder)
        scratch = runs.scratch_of(folder) / "setup"
        return list(
            confining.confine(
                folder.state, project, setup, checkout, record=record, scratch=scratch
            ).argv
        )

    return runs.confine(folder, project, command, shown, footprint, guarded, timeout), confine_setup
