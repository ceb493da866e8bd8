"""A run's folder, which tells its whole story and is also the outbox.

    run.json      what was launched, fsynced before the launch
    keeper.sh     the worker's parent; the command is in it
    brief         the worker's stdin, beside its stdout and stderr
    inbox/        messages and attachments; see host/messages/inbox.py
    agent/        any files that configure the agent CLI
    pids          the /proc/<pid>/stat lines of the keeper and the worker
    exit          `running`, then the exit status; its mtime is the time of the exit
    claimed       it had a tombstone when it exited; `unclaimed` says that it had none
    stop.json     why we stopped it, recorded before any signal
    spare         room for stop.json, which becomes a link to it if the disk is full
    term          when it was sent TERM, on the monotonic clock
    cgroup        under systemd, its scope; `memory` then has its out-of-memory count
    report.md     the whole report, if it was too long for the thread
    outcome.json  the verdict, fsynced before it is posted

It lives in runs/open/ until the server has acknowledged the outcome, then in runs/delivered/.
Whoever holds `flock` on the folder is its supervisor.
"""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from pydantic import BaseModel, ConfigDict

from cruxd.agents import registry
from cruxd.agents.interface import Agent
from cruxd.contract.outcome import UNNAMED_CLI, Cancel, Kind, Outcome, Stop
from cruxd.system import files
from cruxd.system.errors import Refusal
from cruxd.system.linux import disk
from cruxd.system.linux.processes import Process, boot_id

VERSION = 1
SPARE = 4096  # bytes
NAME = "[0-9a-f]" * 12  # as a glob, and as a regular expression


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    version: int = VERSION
    run: str
    item: int | None
    kind: Kind = "worker"
    project: str | None = None
    boot: str
    at: float
    awake_at: float  # the monotonic clock, which stands still while the machine sleeps
    timeout: float = 0
    linger: float = 0
    cli: str = UNNAMED_CLI
    protocol: str | None = None
    session_id: str | None = None  # None if only the agent's output will give it
    transcripts: str | None = None  # the folder under which the agent keeps its conversations
    project_trouble: bool = False  # its project's folder or repo kept it from being launched
    resume_env: dict[str, str] = {}
    model: str | None = None  # the one that was asked for, if any
    budget_usd: float = 0
    likely_transcript: str | None = None
    spent: float = 0
    afresh: bool = False  # it was to resume a conversation that had expired
    mark: str | None = None  # the word by which the worker knows a real message
    letters: tuple[int, ...] = ()  # the messages in its brief
    withheld: tuple[str, ...] = ()
    workdir: str | None = None
    branch: str | None = None  # with `base`, set only in a thread's own worktree
    base: str | None = None

    @property
    def agent(self) -> Agent:
        return registry.named(self.cli, self.protocol)

    def is_late(self) -> bool:
        """Whether the run has passed its deadline. Ask only during the boot in which it began."""
        return 0 < self.timeout < time.monotonic() - self.awake_at

    @classmethod
    def now(cls, run: str, item: int | None, **fields: object) -> "Spec":
        clocks = {"boot": boot_id(), "at": time.time(), "awake_at": time.monotonic()}
        return cls.model_validate({"run": run, "item": item} | clocks | fields)


class Stopped(BaseModel):
    why: Stop
    cancel: Cancel | None = None


class Pids(NamedTuple):
    keeper: Process
    worker: Process


class RunFolder:
    def __init__(self, state: Path, run: str, *, at: Path | None = None) -> None:
        """A session that is no run keeps its files `at` a place where no supervisor looks."""
        self.state = state
        self.run = run
        self.path = at or state / "runs" / "open" / run
        self.final_path = at or state / "runs" / "delivered" / run
        self._lock: int | None = None

    def __enter__(self) -> "RunFolder":
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def lock(self, *, create: bool = False) -> bool:
        """False if another supervisor has it. FileNotFoundError if it is not an open run."""
        if create:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if self.final_path.exists():  # it was just delivered, so the mkdir made a needless copy
                self.path.rmdir()
        fd = os.open(self.path, os.O_RDONLY)
        # An unlinked folder was discarded by a recovery that came between the mkdir and the lock.
        if files.try_lock(fd) and os.fstat(fd).st_nlink and self.path.exists():
            self._lock = fd
            return True
        os.close(fd)
        return False

    def announce(self) -> None:
        """Touches the folder, so that the daemon takes the run over if this process dies."""
        os.utime(self.path)

    def file(self, name: str) -> Path:
        """The path of one of the run's files, before or after the folder moves at delivery."""
        return (self.path if self.path.exists() else self.final_path) / name

    def read(self, name: str) -> bytes:
        """Empty if there is no such file."""
        for folder in (self.path, self.final_path):
            with suppress(FileNotFoundError), open(f"{folder}/{name}", "rb", buffering=0) as file:
                return file.readall()
        return b""

    def begin(self, spec: Spec) -> None:
        # Unlike pydantic, `json` can write and read back a path that is not UTF-8.
        record = json.dumps(spec.model_dump(), indent=1)
        files.write(self.path / "run.json", record.encode(), sync=True)
        files.sync_dir(self.path)
        files.sync_dir(self.path.parent)

    def restore(self, spec: Spec, status: int | None) -> None:
        """Makes a folder again that was deleted under its run, with what is still known."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.begin(spec)
        files.write(self.path / "stderr", b"The run's folder was deleted, and its stderr with it.")
        if status is not None and status >= 0:
            files.write(self.path / "exit", str(status).encode())

    def spec(self) -> Spec | None:
        """None if it is missing or cut, which means that nothing was launched."""
        try:
            fields = json.loads(self.read("run.json"))
        except ValueError:
            return None
        try:
            if fields["version"] <= VERSION:
                return Spec.model_validate(fields)
            trouble = "is from a newer cruxd, and was left untouched.\nUpgrade cruxd."
        except (KeyError, TypeError, ValueError):
            trouble = "is damaged.\nMove its folder out of runs/open."
        raise Refusal(f"{self.file('run.json')} {trouble}")

    def pids(self, spec: Spec) -> Pids | None:
        lines = self.read("pids").split(b"\n")[:-1]
        return Pids(*(Process.from_stat(line, spec.boot) for line in lines)) if lines[1:] else None

    def exit(self, spec: Spec) -> tuple[int | None, float]:
        """The ended worker's status and exit time. With no record, the latest possible time."""
        if (word := self.read("exit").strip()).isdigit():
            return int(word), self.file("exit").stat().st_mtime
        return None, time.time() if spec.boot == boot_id() else psutil.boot_time()

    def had_tombstone(self, spec: Spec) -> bool | None:
        """Whether a tombstone of this run came before its exit. None if only clocks can tell."""
        for name, answer in (("claimed", True), ("unclaimed", False)):
            if self.file(name).exists():
                return answer
        # With no keeper, the exit is taken to be as late as possible.
        return True if self.exit(spec)[0] is None and spec.boot == boot_id() else None

    def has_exited(self) -> bool:
        pids = self.pids(spec) if (spec := self.spec()) else None
        return pids is not None and not pids.worker.alive()

    def stopped(self) -> Stopped | None:
        data = self.read("stop.json")
        return Stopped.model_validate_json(data) if data else None

    def record_stop(self, stop: Stopped) -> None:
        """Records why the run is being stopped, unless a reason is on record already."""
        with suppress(FileExistsError):
            try:
                files.publish(
                    self.path / "stop.json", stop.model_dump_json().encode(), exclusive=True
                )
            except OSError as error:
                if not disk.is_full(error):
                    raise
                self._record_in_spare(stop)

    def _record_in_spare(self, stop: Stopped) -> None:
        if stop.cancel:
            stop.cancel = Cancel(actor=stop.cancel.actor[:100], note=stop.cancel.note[:500])
        with files.locked(self.path / "spare", patience=2) as spare:
            if not self.stopped():
                os.pwrite(spare, stop.model_dump_json().encode().ljust(SPARE), 0)
                os.fsync(spare)
                os.link(self.path / "spare", self.path / "stop.json")

    def outcome(self) -> Outcome | None:
        data = self.read("outcome.json")
        return Outcome.model_validate_json(data) if data else None

    def save_outcome(self, outcome: Outcome) -> Outcome:
        """Saves the outcome unless the run has one already, and returns the saved one."""
        data = outcome.model_dump_json(indent=1, exclude_defaults=True).encode()
        try:
            files.publish(self.path / "outcome.json", data, exclusive=True)
        except (FileExistsError, FileNotFoundError):  # Another supervisor was quicker.
            if not (first := self.outcome()):
                raise
            return first
        return outcome

    def release_reserve(self) -> None:
        """Gives back the space that was set aside for stdout."""
        with suppress(FileNotFoundError):
            os.truncate(stdout := self.path / "stdout", stdout.stat().st_size)

    def mark_delivered(self) -> None:
        self.release_reserve()
        self.final_path.parent.mkdir(0o700, exist_ok=True)  # it may be deleted to make room
        self.path.rename(self.final_path)

    def discard(self) -> None:
        (self.path / "run.json").unlink(missing_ok=True)  # first, in case we are killed halfway
        shutil.rmtree(self.path)


def prepare(state: Path) -> None:
    for name in ("runs", "runs/open", "runs/delivered"):
        (state / name).mkdir(0o700, exist_ok=True)


def open_runs(state: Path) -> list[RunFolder]:
    """The runs that await delivery. Refuses if a newer cruxd wrote any of them."""
    folders = [RunFolder(state, path.name) for path in state.glob(f"runs/open/{NAME}")]
    for folder in folders:
        folder.spec()
    return folders


def open_runs_of(state: Path, item: int | None) -> list[RunFolder]:
    return [folder for folder in open_runs(state) if (spec := folder.spec()) and spec.item == item]


def spec_of(state: Path, run: str | None) -> Spec | None:
    """None if no run is named, or if this host has no record of it."""
    return RunFolder(state, run).spec() if run else None
