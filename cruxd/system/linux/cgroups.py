"""Control groups: which one a process is in, and which processes one holds."""

from contextlib import suppress
from pathlib import Path

from cruxd.system.linux.processes import Process

_ROOT = Path("/sys/fs/cgroup")


def of_process(pid: int) -> str:
    """The name of the process's group, without the leading slash."""
    return Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip()


def folder(group: str) -> Path:
    return _ROOT / group.lstrip("/")


def members(group: str) -> set[Process]:
    """The processes in the group, and in the groups below it."""
    found: set[Process] = set()
    for procs in folder(group).glob("**/cgroup.procs"):
        with suppress(OSError):  # a group disappears with its last process
            listed = {p for pid in procs.read_text().split() if (p := Process.find(int(pid)))}
            still = procs.read_text().split()  # read again, in case a pid was reused meanwhile
            found |= {process for process in listed if str(process.pid) in still}
    return found
