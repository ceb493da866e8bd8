"""Puts an exec lead's agent in the sandbox, with the rights of a native lead.

The launcher calls this module as a program, which then becomes the sandbox's warden. So a process
manager that restarts the lead gets a fresh sandbox each time.
"""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from cruxd.agents.footprint import StateFolder
from cruxd.agents.interface import Request
from cruxd.config import Config, load_config
from cruxd.contract.lead_brief import name_of
from cruxd.host.leads import briefs
from cruxd.host.runs.ending.stopping import MARKS
from cruxd.host.runs.folder import RunFolder
from cruxd.host.runs.starting import environment
from cruxd.host.sandbox import checkouts, confining, runs
from cruxd.system import children, files, identity, paths
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import bubblewrap, mounts
from cruxd.system.sandbox.mounts import Mount

_PASSED_ON = ("PATH", "CRUX_RUN_TOKEN", "TERM", "COLORTERM", "TERM_PROGRAM")
_ANY_SESSION = "????????-????-????-????-????????????"  # as a glob


def folder_of(state: Path, slug: str) -> RunFolder:
    """The launcher's folder, which holds what a run's folder would hold for its sandbox."""
    return RunFolder(state, name_of(slug), at=state / "launchers" / slug)


def command(state: Path, config: Config, slug: str, mark: str, argv: list[str]) -> children.Command:
    project = config.of_lead(slug).model_copy(update={"write": []})
    agent, folder, repo = config.agent(project.cli), folder_of(state, slug), Path.cwd()
    inherited = environment.without_forge_tokens(os.environ, config, project)
    env = environment.of_daemon(inherited, project) | MARKS.variable(mark)
    env |= {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    # A mount needs its source now, though the first worktree may come hours later.
    own, cursors = folder.path / "agent", folder.path / "tail"
    for path in (own, cursors, state / "worktrees", state / "worktrees" / slug):
        path.mkdir(0o700, exist_ok=True)
    env |= {"CRUX_CURSORS": str(confining.OWN / "tail"), "CRUX_HOST": identity.folder_id(state)}

    asked = Request(
        settings=project,
        access=briefs.lead_access(state, slug, ["crux tail"]),
        env=env,
        workdir=str(repo),
        folder=str(own),
        resume=None,
        model=project.model,
        budget_usd=0,
        sandboxed=True,
        interactive=True,
    )
    invocation = agent.headless(asked)  # Its variables and files hold for a terminal too.
    for name, text in invocation.files.items():
        files.write(own / name, text.encode())
    for name in invocation.folders:
        os.makedirs(name, 0o700, exist_ok=True)
    footprint = agent.footprint(asked, replace(invocation, session_id=_ANY_SESSION))
    footprint = replace(
        footprint,
        folders=[*map(_starting_afresh, footprint.folders)],
        programs=[*footprint.programs, *filter(os.path.isabs, argv)],
    )
    shown = [
        *checkouts.for_reading(repo, bubblewrap.home_of(env)),
        *mounts.reading([own, *map(Path, asked.access.files + asked.access.folders)]),
        Mount(cursors, confining.OWN / "tail", writable=True),
    ]
    plain = children.Command(argv, repo, invocation.env)
    return runs.confine(folder, project, plain, shown, footprint)


def _starting_afresh(state: StateFolder) -> StateFolder:
    """Whatever conversations the lead begins are handed back, and none of the user's is lent."""
    if not (talks := state.conversations):
        return state
    lent = [pattern for pattern in talks.lent if _ANY_SESSION not in pattern]
    return replace(state, conversations=replace(talks, lent=lent))


def main(slug: str, mark: str, *argv: str) -> None:
    state = paths.state_dir()
    try:
        confined = command(state, load_config(), slug, mark, list(argv))
    except (Refusal, OSError) as error:
        # Its terminal is about to close, so the error also goes to its log.
        with (folder_of(state, slug).path / "log").open("a") as log:
            print(error, file=log)
        sys.exit(str(error))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.chdir(confined.cwd)
    os.execve(confined.argv[0], list(confined.argv), confined.env)


if __name__ == "__main__":
    main(*sys.argv[1:])
