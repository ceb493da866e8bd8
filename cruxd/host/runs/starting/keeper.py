"""Starts a worker under its keeper: a few lines of `sh` that outlive us and write the exit status.

The launch lock
---------------
A supervisor can be killed at any moment of a launch. The next one must then know whether a worker
has started: if it guesses no, the task may run twice, and if it guesses yes, the task may be lost.
The supervisor cannot record the answer itself, because it can die between the fork and the write.

So the child records it. The process that is about to become the worker first appends its identity
and the keeper's to the file `pids`, and it exits if that fails. No worker runs without that record.

An empty `pids` still leaves two cases: there is no keeper, or there is one that has not written
yet. The launch lock tells them apart. Before the fork, the supervisor takes `flock` on the brief,
and that open file becomes the keeper's stdin. A flock belongs to the open file and not to a
process, so the keeper holds it from its first instant, and the kernel releases it only when every
process that has the file is gone.

Recovery therefore reads the folder as follows. If `pids` is filled, it adopts the worker. If it is
empty and the lock is held, it waits. If the lock is free, it reads `pids` once more, and if that is
still empty, no worker has run and none ever will. This holds within one boot, as `pids` is not
fsynced. After a reboot, a run that has a run.json is taken to have been launched.
"""

import fcntl
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from cruxd.host.runs.folder import SPARE, RunFolder
from cruxd.system import children, files, paths
from cruxd.system.linux import disk, shell, systemd

STDOUT_RESERVE = 128 << 10  # so that a disk that fills up does not cost a worker its report

# The signals are caught, not ignored, so the worker gets their default actions. `exit` exists
# beforehand and is overwritten in place, which works on a full disk. The keeper also notes whether
# the run had a tombstone when it exited, since the wall clock can put the two in the wrong order.
_SCRIPT = """\
trap : HUP INT QUIT TERM
{scope_before}read -r crux_keeper <{own_stat}
(
    read -r crux_worker <{own_stat}
    printf '%s\\n%s\\n' "$crux_keeper" "$crux_worker" >>pids || exit 126
    cd {workdir} || exit 126
{setup}    exec {command}
)
crux_status=$?
{{
    umask 077
    [ -s {tombstones} ] && command -p grep -qF "$1" {tombstones}
    case $? in 0) true >claimed ;; 1) true >unclaimed ;; esac
}} 2>/dev/null
printf '%-7s' $crux_status 1<>exit
{scope_after}exit $crux_status
"""
_SETUP = """\
    {setup} || {{ echo "The project's setup failed." >&2; exit 126; }}
"""


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: Mapping[str, str]
    workdir: str
    brief: str
    setup: str | None = None  # from `project_setup.script`
    scope: list[str] | None = None  # the properties of its systemd scope, if it gets one
    files: Mapping[str, str] = field(default_factory=dict)  # for the folder agent/, by name


def script(launch: Launch) -> str:
    setup, scoped = launch.setup, launch.scope is not None
    return _SCRIPT.format(
        command=shlex.join(launch.command),
        workdir=shlex.quote(launch.workdir),
        setup=_SETUP.format(setup=setup) if setup else "",
        tombstones=shlex.quote(str(paths.tombstones_file())),
        own_stat=shell.OWN_STAT,
        scope_before=shell.SAVE_CGROUP * scoped,
        scope_after=shell.SAVE_MEMORY_EVENTS * scoped,
    )


def lay_out(folder: RunFolder, launch: Launch) -> None:
    contents = {"keeper.sh": script(launch), "brief": launch.brief, "exit": "running\n"}
    contents["spare"] = " " * SPARE
    for name in (*contents, "pids", "stdout", "stderr"):
        files.write(folder.path / name, contents.get(name, "").encode(errors="surrogateescape"))
    for name, text in launch.files.items():
        (folder.path / "agent").mkdir(0o700, exist_ok=True)
        files.write(folder.path / "agent" / name, text.encode())
    disk.reserve(folder.path / "pids", SPARE)
    disk.reserve(folder.path / "stdout", STDOUT_RESERVE)


def start(folder: RunFolder, launch: Launch) -> children.Child:
    """Takes the launch lock, and hands it to a new keeper."""
    argv = ["/bin/sh", "keeper.sh", folder.run]
    if launch.scope is not None:
        argv = systemd.in_scope(f"cruxd-run-{folder.run}", launch.scope, argv)
    with ExitStack() as stack:
        stdin, stdout, stderr = (
            stack.enter_context(open(folder.path / name, mode, buffering=0))
            for name, mode in (("brief", "rb"), ("stdout", "ab"), ("stderr", "ab"))
        )
        fcntl.flock(stdin, fcntl.LOCK_SH)
        command = children.Command(argv, folder.path, launch.env)
        return children.start(command, stdin=stdin, stdout=stdout, stderr=stderr)


def may_yet_launch(folder: RunFolder) -> bool:
    """Whether some process still holds the launch lock."""
    return files.is_locked(folder.path / "brief")
