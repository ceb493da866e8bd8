"""Starts a worker under its keeper: a few lines of `sh` that outlive us and write the exit status.

The brief is flocked before the fork and becomes the keeper's stdin, so the lock passes to it with
no gap. While the lock is held, a launch may be under way. Once it is free and there is no `pids`
file, no worker has run and none ever will. Recovery needs nothing more to tell the two apart.
"""

import fcntl
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from cruxd.host.runs.folder import RunFolder
from cruxd.system import files

_RESERVE = 128 << 10  # for stdout, so that a disk that fills up does not cost a worker its report

# The signals are caught, not ignored, so the worker gets their default actions. `exit` exists
# beforehand and is overwritten in place, which works on a full disk.
_SCRIPT = """\
trap : HUP INT QUIT TERM
{scope_before}read -r crux_keeper </proc/self/stat
(
    read -r crux_worker </proc/self/stat
    printf '%s\\n%s\\n' "$crux_keeper" "$crux_worker" >>pids || exit 126
    cd {workdir} || exit 126
{setup}    exec {command}
)
crux_status=$?
printf '%-7s' $crux_status 1<>exit
{scope_after}exit $crux_status
"""
_SETUP = """\
    sh -c {setup} </dev/null >&2 || {{ echo "The project's setup failed." >&2; exit 126; }}
    : >{done}
"""
_SCOPE_BEFORE = "(umask 077; sed -n 's/^0:://p' /proc/self/cgroup >cgroup)\n"
_SCOPE_AFTER = '(umask 077; cat "/sys/fs/cgroup$(cat cgroup)/memory.events" >memory) 2>/dev/null\n'


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: Mapping[str, str]
    workdir: str
    brief: str
    setup: tuple[str, str] | None = None  # a command, and the file that says it has passed
    scope: list[str] | None = None  # the properties of its systemd scope, if it gets one


def script(launch: Launch) -> str:
    setup, scoped = launch.setup, launch.scope is not None
    return _SCRIPT.format(
        command=shlex.join(launch.command),
        workdir=shlex.quote(launch.workdir),
        setup=_SETUP.format(setup=shlex.quote(setup[0]), done=shlex.quote(setup[1]))
        if setup
        else "",
        scope_before=_SCOPE_BEFORE * scoped,
        scope_after=_SCOPE_AFTER * scoped,
    )


def lay_out(folder: RunFolder, launch: Launch) -> None:
    contents = {"keeper.sh": script(launch), "brief": launch.brief, "exit": "running\n"}
    for name in (*contents, "pids", "stdout", "stderr"):
        files.write(folder.path / name, contents.get(name, "").encode(errors="surrogateescape"))
    files.reserve(folder.path / "stdout", _RESERVE)


def start(folder: RunFolder, launch: Launch) -> subprocess.Popen[bytes]:
    """Through plain Popen: an asyncio transport would kill the child when it is closed."""
    argv = ["/bin/sh", "keeper.sh", folder.run]
    if launch.scope is not None:
        scope = ["systemd-run", "--user", "--scope", "--quiet", "--collect"]
        properties = [f"--property={setting}" for setting in launch.scope]
        argv = [*scope, f"--unit=cruxd-run-{folder.run}", *properties, "--", *argv]
    with ExitStack() as stack:
        stdin, stdout, stderr = (
            stack.enter_context(open(folder.path / name, mode, buffering=0))
            for name, mode in (("brief", "rb"), ("stdout", "ab"), ("stderr", "ab"))
        )
        fcntl.flock(stdin, fcntl.LOCK_SH)
        return subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=folder.path,
            env=launch.env,
            start_new_session=True,
        )


def may_yet_launch(folder: RunFolder) -> bool:
    return files.is_locked(folder.path / "brief")
