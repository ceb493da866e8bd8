"""Names a process so that a reused pid can never be taken for it, and finds marked ones."""

import ctypes
import os
import re
import signal
import threading
import time
from contextlib import suppress
from functools import cache
from typing import NamedTuple

# Called by number, since the Pythons of conda and uv are built without `os.pidfd_open`.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_LIBC = ctypes.CDLL(None, use_errno=True)


def _syscall(*arguments: int) -> int:
    result: int = _LIBC.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(error := ctypes.get_errno(), os.strerror(error))
    return result


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def pidfd_of(pid: int) -> int:
    """A descriptor that becomes readable once the process has ended."""
    return _syscall(_PIDFD_OPEN, pid, 0)


@cache
def boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id").decode().strip()


class Process(NamedTuple):
    boot: str
    pid: int
    started: int  # clock ticks since boot

    @classmethod
    def from_stat(cls, stat: bytes, boot: str) -> "Process":
        """From a line of /proc/<pid>/stat, where the name in brackets may hold anything."""
        return cls(boot, int(stat.split()[0]), int(stat.rpartition(b")")[2].split()[19]))

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        """Whatever lives under this pid now. A zombie does not."""
        try:
            stat = _read(f"/proc/{pid}/stat")
        except OSError:
            return None
        fields = stat.rpartition(b")")[2].split()
        # A main thread shows as a zombie while the other threads of its process go on.
        ended = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1
        return None if ended else cls.from_stat(stat, boot_id())

    @classmethod
    def of_child(cls, pid: int) -> "Process":
        """A child that this process has not reaped, which can be named even after it has exited."""
        return cls.from_stat(_read(f"/proc/{pid}/stat"), boot_id())

    def environment(self) -> dict[str, str]:
        """The variables that the process was started with."""
        entries = os.fsdecode(_read(f"/proc/{self.pid}/environ")).split("\0")
        return dict(entry.split("=", 1) for entry in entries if "=" in entry)

    def alive(self) -> bool:
        return Process.find(self.pid) == self

    def open(self) -> int | None:
        """A pidfd, readable once the process has ended; None if it already has."""
        try:
            fd = pidfd_of(self.pid)
        except (ProcessLookupError, FileNotFoundError):
            return None
        except OSError:
            if self.alive():
                raise
            return None  # the number now belongs to a thread
        if self.alive():  # checked after opening, so the pidfd is surely this process's
            return fd
        os.close(fd)
        return None

    def send(self, *signals: signal.Signals) -> bool:
        """Sends the signals. False if that is not permitted, as after `sudo`."""
        if (fd := self.open()) is None:
            return True
        try:
            with suppress(ProcessLookupError):
                for number in signals:
                    _syscall(_PIDFD_SEND_SIGNAL, fd, number, 0, 0)
        except PermissionError:
            return False
        finally:
            os.close(fd)
        return True

    def children(self) -> list["Process"]:
        pids: list[bytes] = []
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{self.pid}/task"):
                pids += _read(f"/proc/{self.pid}/task/{thread}/children").split()
        found = [child for pid in pids if (child := Process.find(int(pid)))]
        return found if self.alive() else []


class Marks:
    """Finds processes by a variable in their environment, which `setsid` and forking both keep."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._pattern = re.compile(rb"\0" + prefix.encode() + rb"(\w+)=")
        self._scanning = threading.Lock()  # guards the two collections below
        # Each process is read once. A reused pid gets a new inode in /proc.
        self._seen: set[tuple[str, int]] = set()
        self._marked: dict[tuple[str, int], tuple[Process, list[bytes]]] = {}

    def variable(self, mark: str) -> dict[str, str]:
        return {self._prefix + mark: "1"}

    def carrying(self, mark: str) -> set[Process]:
        """The live processes that have the mark. It scans /proc, and any thread may call it."""
        with self._scanning:
            return self._scan(mark.encode())

    def _scan(self, wanted: bytes) -> set[Process]:
        # A daemonising process forks and exits. If it does so between our listing and our look,
        # we see neither half, so look again for as long as something was on the move.
        for _ in range(200):
            with os.scandir("/proc") as entries:
                present = {(entry.name, entry.inode()) for entry in entries}
            for key in self._seen - present:
                self._seen.remove(key)
                self._marked.pop(key, None)
            moving = False
            for key in present - self._seen:
                if key[0].isdigit():
                    process, marks = self._look(int(key[0]))
                    moving |= process is None or marks is None
                    if marks is None:
                        continue
                    if process and marks:
                        self._marked[key] = process, marks
                self._seen.add(key)
            ours = {key: p for key, (p, marks) in self._marked.items() if wanted in marks}
            for key in [key for key, process in ours.items() if not process.alive()]:
                del ours[key], self._marked[key]
                moving = True
            if not moving:
                break
        return set(ours.values())

    def _look(self, pid: int) -> tuple[Process | None, list[bytes] | None]:
        """The process and its marks. They are None in the middle of an exec, which hides them."""
        process = Process.find(pid)
        try:
            fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            environ = _read(f"/proc/{pid}/environ")
            if not environ and int(fields[20]):  # it has memory, and perhaps no environment yet
                again = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
                if not int(again[48]) or again[47:49] != fields[47:49]:
                    time.sleep(0.001)
                    return process, None
        except OSError:  # gone, the kernel's, or another user's
            environ = b""
        marks = self._pattern.findall(b"\0" + environ)
        return process if marks or Process.find(pid) else None, marks
