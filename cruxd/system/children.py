"""The launcher: the one place where cruxd starts another program.

Every child leads a session of its own. It has no terminal to prompt on, a Ctrl-C meant for cruxd
does not reach it, and its whole process group can be ended at once. Every wait has a deadline, and
a wait ends when the child exits, even if something that it started still holds its output open.
"""

import fcntl
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Event
from typing import IO, NamedTuple

from cruxd.system.linux import systemd
from cruxd.system.linux.processes import pidfd_of

Child = subprocess.Popen[bytes]
Stream = int | IO[bytes]

_GRACE = 2  # seconds between TERM and KILL, in which git removes its lock files
_PRIVATE = (*systemd.OWN_VARIABLES, "CRUX_API_TOKEN")  # matched as prefixes

# Setting this event ends the child that the thread is waiting for, as its deadline would.
CALLED_OFF: ContextVar[Event | None] = ContextVar("called_off", default=None)
# These variables are added to every child that the thread starts, so that it can be found later.
MARK: ContextVar[Mapping[str, str] | None] = ContextVar("mark", default=None)


class Command(NamedTuple):
    """A program to start. It gets exactly the variables in `env`."""

    argv: Sequence[str]
    cwd: Path | str
    env: Mapping[str, str]


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes


class Overdue(TimeoutError):
    """A child passed its deadline, and its process group was ended."""


def inherited() -> dict[str, str]:
    """This process's environment, without its API token and what systemd meant for it alone."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_PRIVATE)}


def start(
    command: Command, *, stdin: Stream = subprocess.DEVNULL, stdout: Stream, stderr: Stream
) -> Child:
    """Starts a child that may outlive this process. An asyncio transport would kill it at exit."""
    return subprocess.Popen(
        command.argv,
        cwd=command.cwd,
        env={**command.env, **(MARK.get() or {})},
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )


def run(command: Command, *, timeout: float, stdin: Stream | None = None) -> Finished:
    """Runs a child to its exit, and collects its output. Raises Overdue after `timeout` seconds.

    What a child that exits in time leaves running is left alone, as git and tmux start daemons
    on purpose.
    """
    source = subprocess.DEVNULL if stdin is None else stdin
    child = start(command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert child.stdout and child.stderr
    with child.stdout as stdout, child.stderr as stderr:
        output = {stdout.fileno(): bytearray(), stderr.fileno(): bytearray()}
        status = _wait(child, timeout, output)
    return Finished(status, *map(bytes, output.values()))


def output_of(command: Command, *, timeout: float) -> str:
    """What a program prints, whatever its status. Nothing if it cannot be run, or is overdue."""
    with suppress(OSError):
        return os.fsdecode(run(command, timeout=timeout).stdout)
    return ""


def wait(child: Child, timeout: float) -> int:
    """The exit status of a child that writes to files. Raises Overdue after `timeout` seconds."""
    return _wait(child, timeout, {})


def end(child: Child) -> None:
    """Ends the child's process group with TERM, then KILL. Does nothing once it has been reaped."""
    if child.returncode is not None:  # its pid may belong to another process by now
        return
    for signals in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
        with suppress(ProcessLookupError, PermissionError):
            for number in signals:
                os.killpg(child.pid, number)
        _exits_within(child, _GRACE, {})
    child.poll()


def _wait(child: Child, timeout: float, output: Mapping[int, bytearray]) -> int:
    if child.returncode is None and not _exits_within(child, timeout, output):
        end(child)
        raise Overdue(f"it had no answer in {timeout:g} s")
    return child.wait()


def _exits_within(child: Child, timeout: float, output: Mapping[int, bytearray]) -> bool:
    """Reads each pipe into its buffer meanwhile. The child is not reaped."""
    deadline, poller = time.monotonic() + timeout, select.poll()
    called_off = CALLED_OFF.get()
    with ExitStack() as stack:
        stack.callback(os.close, exit_fd := pidfd_of(child.pid))
        for fd in (exit_fd, *output):
            poller.register(fd, select.POLLIN)
        while True:
            left = max(deadline - time.monotonic(), 0)
            if called_off and called_off.is_set():
                called_off.clear()  # so that the programs which clean up after it can run
                left = 0
            ready = {fd for fd, _ in poller.poll((min(left, 0.2) if called_off else left) * 1000)}
            if exit_fd in ready:  # ask again, to include what it wrote just before it exited
                ready = {fd for fd, _ in poller.poll(0)}
            for pipe in ready & output.keys():
                # One read of the pipe's capacity empties it.
                if chunk := os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)):
                    output[pipe].extend(chunk)
                else:
                    poller.unregister(pipe)
            if exit_fd in ready or not left:
                return exit_fd in ready
