"""Starts bubblewrap, and stands for the confined command until it ends.

The arguments are the orders, the changes to the environment (`NAME=value`, or `NAME` to remove it),
`--`, and bubblewrap's command line.
"""

import _signal as signals  # type: ignore[import-not-found]  # `signal` takes 5 ms to import.
import os
import stat
import sys

_PASSED_ON = {
    getattr(signals, f"SIG{name}")
    for name in ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "CONT", "WINCH")
}
_HARMLESS = (signals.SIGCONT, signals.SIGWINCH)
_CANNOT_START = 126


def main() -> None:
    orders, *rest = sys.argv[1:]
    changes, argv = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    # Signals wait until `_stand_for` asks for them. Every thread inherits this mask.
    signals.pthread_sigmask(signals.SIG_BLOCK, {*_PASSED_ON, signals.SIGCHLD})
    bwrap, info, release = _start(argv, changes)

    # These imports take as long as bubblewrap's mounts, so the two go on side by side.
    import json

    from cruxd.system.sandbox.warden.services import Services

    with open(info, "rb") as file:
        told = file.read()
    if not told:  # bubblewrap has said why on stderr.
        os._exit(_CANNOT_START)
    init = json.loads(told)["child-pid"]
    try:
        services = Services(json.loads(orders), init)
    except OSError as error:
        os.killpg(bwrap, signals.SIGKILL)
        print(f"The sandbox could not be set up: {error}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_START)
    os.close(release)
    status = _stand_for(bwrap, init)
    services.close()
    os._exit(status)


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
