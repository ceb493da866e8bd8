"""Which installation a state folder is, and which process is serving it."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cruxd.system.errors import Refusal
from cruxd.system.files import locked, publish
from cruxd.system.linux.processes import Process


def folder_id(state: Path) -> str:
    """The state folder's id. It is random, as machines can share a name or change it."""
    path = state / "id"
    if not path.exists():
        with suppress(FileExistsError):
            publish(path, os.urandom(8).hex().encode(), exclusive=True)
    return path.read_text().strip()


def holder(state: Path, role: str) -> Process | None:
    """The live `daemon` or `server` of this state folder."""
    try:
        process = Process(*json.loads((state / f"{role}.lock").read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return process if process.alive() else None


def daemon_environment(state: Path) -> dict[str, str]:
    """What the live daemon was started with; empty if there is none."""
    if process := holder(state, "daemon"):
        with suppress(OSError):
            return process.environment()
    return {}


@contextmanager
def sole(state: Path, role: str) -> Iterator[None]:
    """Holds the lock that allows one `daemon`, or one `server`, in a state folder."""
    with ExitStack() as stack:
        try:
            fd = stack.enter_context(locked(state / f"{role}.lock", patience=0.2))
        except TimeoutError:
            other = holder(state, role)
            how = "with `cruxd daemon --stop`" if other == holder(state, "daemon") else "first"
            raise Refusal(
                f"A {role} is already running on {state}"
                + (f" (pid {other.pid})" if other else "")
                + f".\nStop it {how}, or set XDG_STATE_HOME to another folder."
            ) from None
        # Written over the old record at a fixed width, which takes no space on a full disk.
        os.pwrite(fd, json.dumps(Process.find(os.getpid())).ljust(100).encode(), 0)
        yield
