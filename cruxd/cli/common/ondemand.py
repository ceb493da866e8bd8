"""Starts the daemon when a command needs it, as tmux does, and stops it."""

import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from cruxd.protocol.wire import remote_url
from cruxd.system import children, identity, paths
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.files import locked
from cruxd.system.linux import systemd, units

_LOG_LIMIT = 10 << 20
_EXPLAINED = {2: Refusal, 5: Unreachable}  # the exits after which its log's last words say why
# A worker's `crux need` may be what starts the daemon, which is no part of that run.
_NOT_INHERITED = ("CRUX_RUN", "CRUX_ITEM", "CRUX_MARK_", *systemd.OWN_VARIABLES)


def _is_up(state: Path) -> bool:
    """Refuses a daemon that belongs to another server than this shell does."""
    if not (ours := remote_url()):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(paths.socket_address(state)) == 0:
                return True
    if not (environment := identity.daemon_environment(state)):
        return False
    if (theirs := remote_url(environment)) != ours:
        renew = "service install" if units.DAEMON.serves(state) else "daemon --restart"
        raise Refusal(
            f"The daemon here uses {theirs or 'its own server'}, but this shell's CRUX_API_URL is "
            f"{ours or 'not set'}.\nChange the variable, or move the daemon with `cruxd {renew}`."
        )
    return ours is not None


def daemon_serves_another() -> bool:
    """Whether this shell names a server, and the daemon here belongs to a different one."""
    environment = identity.daemon_environment(paths.state_dir())
    return bool(environment and remote_url()) and remote_url(environment) != remote_url()


def _start_unit(state: Path) -> bool:
    unit = units.SERVER if not remote_url() and units.SERVER.serves(state) else units.DAEMON
    return unit.serves(state) and unit.ask("start")


def ensure_daemon() -> bool:
    """Returns once a daemon is up; True if it was not before."""
    state = paths.writable_state_dir()
    if _is_up(state):
        return False
    with locked(state / "start.lock", patience=60):
        log = state / "daemon.log"
        if log.stat().st_size > _LOG_LIMIT:
            log.replace(state / "daemon.log.1")
        child, offset, deadline = None, 0, time.monotonic() + 30
        while not _is_up(state):
            if child and child.poll() in _EXPLAINED and not identity.holder(state, "daemon"):
                said = log.read_bytes()[offset:].decode(errors="replace")
                raise _EXPLAINED[child.returncode](said.rpartition("cruxd: ")[2].strip())
            if time.monotonic() > deadline or (child and child.poll() == 1):
                raise Unreachable(f"The daemon did not start. Its log is {log}.")
            starting = (child and child.poll() is None) or identity.holder(state, "daemon")
            if not starting and not _start_unit(state):
                offset, child = _detach(log)
            time.sleep(0.01)
    return True


def revive_daemon() -> None:
    """For a command whose work is safe on disk, whether or not a daemon can be had just now."""
    with suppress(Refusal, Unreachable, OSError):
        ensure_daemon()


def _detach(log: Path) -> tuple[int, children.Child]:
    argv = [sys.executable, "-P", "-m", "cruxd", "daemon", "--idle-exit", "10m"]
    env = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    daemon = children.Command(argv, "/", env)
    with open(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        return file.tell(), children.start(daemon, stdout=file, stderr=file)


def _is_deploying(state: Path) -> bool:
    """Whether a job is under way that a stop would cut short, and that is never repeated."""
    for record in state.glob("jobs/*/job.json"):
        with suppress(OSError, ValueError, KeyError):
            is_answered = record.with_name("reply.json").exists()
            # An earlier daemon's job is not under way, though its report may still be owed.
            is_current = record.stat().st_mtime >= (state / "daemon.lock").stat().st_mtime
            if json.loads(record.read_bytes())["if_interrupted"] and is_current and not is_answered:
                return True
    return False


def stop_daemon() -> bool:
    """False if none was running. Workers go on."""
    state = paths.state_dir()
    process = identity.holder(state, "daemon")
    if process and _is_deploying(state):
        sys.stderr.write(
            "Waiting for a deploy to finish, or to reach its project's `timeout`.\n"
            f"Ctrl-C leaves the daemon running, and `kill {process.pid}` cuts the deploy short.\n"
        )
        while process.alive() and _is_deploying(state):
            process.send(signal.SIGCONT)  # A suspended daemon would never see the deploy end.
            time.sleep(0.1)
    if units.DAEMON.serves(state):
        units.DAEMON.ask("stop")  # or systemd would only start it again
    if process and (pidfd := process.open()) is not None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            process.send(number, signal.SIGCONT)
            if select.select([pidfd], [], [], 10)[0]:
                break
        os.close(pidfd)
    return process is not None
