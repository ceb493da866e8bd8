"""Puts a run's agent in the sandbox, and hands back what may outlast it once the run has ended.

These are kept in the run's folder, which the sandbox cannot see.

    hosts          the hosts that it reached or was denied
    sandbox/       the socket to cruxd, /tmp, and the agent's stand-in state; removed at the end
    sandbox.json   what is left to do at the end
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cruxd.agents.footprint import Footprint, StateFolder
from cruxd.config import Project
from cruxd.host.runs.folder import RunFolder
from cruxd.host.sandbox import checkouts, confining, logins, trash
from cruxd.host.sandbox.conversations import Loan
from cruxd.system import children, files
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete
from cruxd.system.sandbox import destinations, guards, mounts
from cruxd.system.sandbox.mounts import Mount
from cruxd.system.sandbox.warden.login import SharedLogin
from cruxd.system.sandbox.warden.orders import Door, Watch

_REVIVE = "from cruxd.cli.common.ondemand import revive_daemon; revive_daemon()"
_MOST_NAMED = 100


class _Unfinished(BaseModel):
    loans: list[Loan] = []
    exposed: dict[str, str]
    in_place: str | None = None  # the user's own checkout, if the run could write it
    submodules: list[str] = []  # the git folders in it that were read-only
    since: float = 0


def record_of(folder: RunFolder) -> Path:
    return folder.file("hosts")


def scratch_of(folder: RunFolder) -> Path:
    return folder.path / "sandbox"


def blocked_hosts(folder: RunFolder) -> tuple[str, ...]:
    return confining.hosts_in(record_of(folder), "blocked")


def confine(
    folder: RunFolder,
    project: Project,
    command: children.Command,
    shown: Sequence[Mount],
    footprint: Footprint,
    guarded: Sequence[Path] = (),
    timeout: float = 0,
) -> children.Command:
    """The agent's command, in a sandbox that has its state and a way to cruxd.

    `guarded` is what must not change in the user's own checkout, if the run works there.
    """
    scratch, workdir = scratch_of(folder), Path(command.cwd).resolve()
    finish(folder)  # A launch that was cut short may have left its own.
    (scratch / "door").mkdir(0o700, parents=True)
    writable = [mount.target for mount in shown if mount.writable]
    in_place, login = str(workdir) if guarded else None, None
    guarded = [*guarded, *(workdir / name for name in footprint.guarded)]
    guarded = list({*guarded, *(Path(os.path.realpath(path)) for path in guarded)})
    unfinished = _Unfinished(
        exposed=guards.exposed(guarded, writable),
        in_place=in_place,
        submodules=[str(path) for path in guarded if path.name == ".git" and path.exists()],
        since=scratch.stat().st_ctime,
    )
    own = [
        Mount(scratch / "door", confining.OWN / "door"),
        *mounts.reading(path for path in footprint.files if not mounts.within(path, writable)),
        *guards.protect(guarded, writable),
    ]
    # What the warden starts must not take the sandbox's variables for the user's own.
    added = [name for name in footprint.env if name not in command.env]
    program = project.argv
    changeable = [*writable, *map(Path, project.write)]
    for number, state in enumerate(footprint.folders):
        stand_in = scratch / str(number)
        own += _stand_in(state, stand_in)
        login = login or logins.orders(state, stand_in, program, command.env, added, changeable)
        if state.conversations:
            loan = Loan.of(state.path, state.conversations, folder.run)
            unfinished.loans.append(loan)
            own.append(Mount(loan.stand_in, state.path / state.conversations.folder, True))
    files.write(folder.path / "sandbox.json", unfinished.model_dump_json().encode(), sync=True)
    for loan in unfinished.loans:
        loan.lend()
    if login:
        SharedLogin(login).bring_in()

    revive = ["/usr/bin/env", *(f"-u{n}" for n in added), sys.executable, "-P", "-c", _REVIVE]
    server = str(folder.state / "crux.sock")
    refreshing = login["hosts"] if login else []
    access = confining.AgentAccess(
        mounts=own,
        programs=[command.argv[0], *footprint.programs],
        arguments=project.command[1:],
        hosts=_usable([*footprint.hosts, *(f"{host}:443" for host in refreshing)]),
        unneeded=footprint.unneeded,
        env={"CRUX_SOCKET": str(confining.OWN / "door/crux.sock"), "CRUX_PROJECT": project.slug},
        login=login,
        watch=Watch(exposed=unfinished.exposed, record=str(scratch / "aside"))
        if in_place
        else None,
        door=Door(
            socket=str(scratch / "door/crux.sock"), server=server, revive=revive, timeout=timeout
        ),
    )
    command = command._replace(env={**command.env, **footprint.env})
    return confining.confine(
        folder.state,
        project,
        command,
        shown,
        record=record_of(folder),
        scratch=scratch / "agent",
        agent=access,
    )


def _usable(hosts: Sequence[str]) -> list[str]:
    """A mistyped base URL is left for the agent CLI to report, in its own words."""
    usable = []
    for host in hosts:
        with suppress(ValueError):
            usable.append(destinations.rule(host))
    return usable


def _stand_in(state: StateFolder, stand_in: Path) -> Iterator[Mount]:
    stand_in.mkdir(0o700)
    yield Mount(stand_in, state.path, writable=True)
    for name, text in {**state.seeded, **state.fixed}.items():
        (stand_in / name).parent.mkdir(parents=True, exist_ok=True)
        files.write(stand_in / name, text.encode(errors="replace"))
    yield from (Mount(stand_in / name, state.path / name) for name in state.fixed)
    yield from mounts.reading(state.path / name for name in state.shown)
    for name in state.shown:  # Skills are often linked in from a repo of dotfiles.
        linked = (path.resolve() for path in state.path.glob(f"{name}/*") if path.is_symlink())
        yield from mounts.reading(to for to in linked if not mounts.within(state.path, [to]))


def finish(folder: RunFolder) -> tuple[str, ...]:
    """Call it once the sandbox has ended. It is safe to repeat.

    Returns the new names of the guarded files that the run created.
    """
    # This comes first, because the run may have filled the disk, and the rest needs some room.
    trash.discard(folder.state, (path for path in scratch_of(folder).glob("*") if path.is_dir()))
    aside: list[str] = []
    with suppress(ValidationError):  # There is no record if there was no sandbox.
        unfinished = _Unfinished.model_validate_json(folder.read("sandbox.json"))
        for output in folder.path.glob("std*"):  # The worker had these open, and could chmod them.
            output.chmod(0o600)
        for loan in unfinished.loans:
            loan.hand_back()
        aside = os.fsdecode(folder.read("sandbox/aside")).split("\0")[:-1]
        aside += guards.set_aside(unfinished.exposed)
        if unfinished.in_place:
            with suppress(Refusal):  # An index that git cannot read leads it nowhere.
                made = checkouts.embedded_since(Path(unfinished.in_place), unfinished.since)
                new = {*map(str, made)} - {*unfinished.submodules}
                aside += guards.set_aside(dict.fromkeys(new, ""))
        (folder.path / "sandbox.json").unlink(missing_ok=True)
    delete(scratch_of(folder))
    return tuple(aside[:_MOST_NAMED])
