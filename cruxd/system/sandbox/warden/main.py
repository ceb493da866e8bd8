"""Starts bubblewrap, and stands for the confined command until it ends.

The arguments are the orders, the addresses to listen on inside, the path of the socket to cruxd,
the changes to the environment (`NAME=value`, or `NAME` to remove it), `--`, and bubblewrap's own.
"""

import _signal as signals  # type: ignore[import-not-found]  # `signal` takes 5 ms to import.
import _thread
import os
import select
import stat
import sys

TYPE_CHECKING = False  # `typing` is slow to import too.
if TYPE_CHECKING:
    from collections.abc import Callable

_PASSED_ON = {
    getattr(signals, f"SIG{name}")
    for name in ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "CONT", "WINCH")
}
_HARMLESS = (signals.SIGCONT, signals.SIGWINCH)
_CANNOT_START = 126
_KEYCTL, _JOIN_NEW_KEYRING = {"x86_64": 250, "aarch64": 219, "riscv64": 219}, 1


def main() -> None:
    orders, addresses, door, *rest = sys.argv[1:]
    changes, argv = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    # Signals wait until `_stand_for` asks for them. Every thread inherits this mask.
    signals.pthread_sigmask(signals.SIG_BLOCK, {*_PASSED_ON, signals.SIGCHLD})
    bwrap, info, release = _start(argv, changes)

    from cruxd.system.sandbox.warden import listeners

    with open(info, "rb") as file:
        told = file.read().partition(b'"child-pid":')[2]
    if not told:  # bubblewrap has said why on stderr.
        os._exit(_CANNOT_START)
    init = int(told.replace(b",", b" ").split()[0])
    try:
        ended = listeners.for_exit_of(init)
        fds = listeners.inside(init, addresses.split())
        fds += [listeners.at_path(door)] if door else []
    except OSError as error:
        os.killpg(bwrap, signals.SIGKILL)
        print(f"The sandbox could not be set up: {error}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_START)
    os.close(release)

    at_the_end: list[Callable[[], None]] = []
    # An agent is sure to connect, so its proxy gets ready while the agent itself is starting.
    _thread.start_new_thread(_serve, (orders, fds, 0 if door else 1, at_the_end))
    status = _stand_for(bwrap, init)
    select.select([ended], [], [], 5)  # init is the last of a sandbox's processes to end.
    for finish in at_the_end:
        finish()
    if stat.S_ISREG(os.fstat(1).st_mode):
        try:  # noqa: SIM105  `contextlib` is slow to import.
            os.fdatasync(1)  # No daemon may be there to save the report before the power fails.
        except OSError:
            pass
    os._exit(status)


def _serve(orders: str, fds: list[int], delay: int, at_the_end: "list[Callable[[], None]]") -> None:
    """The proxy takes 25 ms to import, so that waits for a connection, or for `delay` seconds."""
    select.select(fds, [], [], delay)
    from cruxd.system.sandbox.warden import services

    services.start(orders, fds, at_the_end)


def _start(argv: list[str], changes: list[str]) -> tuple[int, int, int]:
    """Returns bubblewrap's pid, a pipe that describes the sandbox, and one that holds it back."""
    (info, info_end), (release_end, release) = os.pipe(), os.pipe()
    if bwrap := os.fork():
        os.close(info_end)
        os.close(release_end)
        return bwrap, info, release
    try:
        os.setsid()  # A signal to the warden's process group must reach the command only once.
        for number in (signals.SIGPIPE, signals.SIGXFSZ):  # Python ignores these.
            signals.signal(number, signals.SIG_DFL)
        signals.pthread_sigmask(signals.SIG_SETMASK, ())
        _copy_stdin()
        _leave_keyring()
        env = dict(os.environ)
        for name, is_set, value in (change.partition("=") for change in changes):
            env.pop(name, None)
            env |= {name: value} if is_set else {}
        os.set_inheritable(info_end, True)
        os.set_inheritable(release_end, True)
        pipes = ["--info-fd", str(info_end), "--block-fd", str(release_end)]
        os.execve(argv[0], [argv[0], *pipes, *argv[1:]], env)
    except OSError as error:
        print(f"The sandbox could not be started: {error}", file=sys.stderr, flush=True)
    os._exit(_CANNOT_START)


def _copy_stdin() -> None:
    """The command could open a file on its stdin again through /proc, and then write to it."""
    if stat.S_ISREG(os.fstat(0).st_mode):
        copy = os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR, 0o600)
        while os.sendfile(copy, 0, None, 1 << 20):
            pass
        os.lseek(copy, 0, os.SEEK_SET)
        os.dup2(copy, 0)


def _leave_keyring() -> None:
    """No namespace covers the kernel's session keyring, which can hold tickets and passwords."""
    import ctypes

    if keyctl := _KEYCTL.get(os.uname().machine):
        ctypes.CDLL(None).syscall(*map(ctypes.c_long, (keyctl, _JOIN_NEW_KEYRING, 0)))


def _stand_for(bwrap: int, init: int) -> int:
    """Passes signals on until bubblewrap exits, and returns its status as a shell would."""
    while True:
        number = signals.sigwait({*_PASSED_ON, signals.SIGCHLD})
        ended, status = os.waitpid(bwrap, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if number != signals.SIGCHLD and not _pass_on(number, init) and number not in _HARMLESS:
            os.killpg(bwrap, signals.SIGKILL)
            return 128 + int(number)


def _pass_on(number: int, init: int) -> bool:
    """Signals the command, which is the first child of the sandbox's init. False if it has none."""
    try:
        with open(f"/proc/{init}/task/{init}/children") as file:
            os.kill(int(file.read().split()[0]), number)
    except IndexError:
        return False
    except OSError:
        pass  # The sandbox has just ended, and bubblewrap is about to say how.
    return True
