"""How a run ended: the one record that its folder, its thread and every client share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

from cruxd.contract.names import Cause as Cause
from cruxd.contract.names import Ending as Ending
from cruxd.contract.names import Kind as Kind
from cruxd.contract.result import Window
from cruxd.system.text import legible

Stop = Literal["tombstone", "linger", "deadline", "budget"]

REPORT_LIMIT = 500_000  # bytes of a report that go on the thread
UNNAMED_CLI = "claude"  # the agent CLI of a stored run that names none, as in those of 0.1.0


class Cancel(BaseModel):
    """Who asked for a run to stop, and why."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    actor: str
    note: str


# This is the note of a cancel that only stops a turn, so that the next one hears a message.
INTERRUPTED = "interrupted, to hear a message"


class Outcome(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    run: str
    item: int | None = None
    ending: Ending
    cause: Cause | None = None
    push: bool = False
    resumes_in: float | None = None  # seconds until cruxd resumes a run that died, if it will
    project_trouble: bool = False  # its project's `setup` or repo kept it from starting
    closed: bool = False  # the thread is closed
    blocked: bool = False  # the thread has an open need

    report: str | None = None  # the worker's own words
    partial: bool = False
    report_path: str | None = None  # the whole report, if this one was shortened
    error: str | None = None
    stderr: str | None = None
    cut_off: bool = False  # its agent CLI stopped a background task that was still running
    denied: tuple[str, ...] = ()
    blocked_hosts: tuple[str, ...] = ()  # each as `worker.hosts` would name it
    set_aside: tuple[str, ...] = ()  # the new names of the agent CLI's settings that it created
    withheld: tuple[str, ...] = ()  # credentials that the daemon had and did not pass on
    cancel: Cancel | None = None  # also when the cancel lost to another ending
    heard: tuple[int, ...] = ()  # the messages that are known to have reached the model

    exit_code: int | None = None
    seconds: float | None = None
    turns: int | None = None
    cost_usd: float | None = None  # this run's share of its conversation
    estimated: bool = False  # the cost is a lower bound: from tokens, or of a run cut short
    assumed_usd: float | None = None  # what caps count in its place, if the price is unknown
    total_cost_usd: float | None = None  # the whole conversation's, as the agent CLI counts it
    cli: str = UNNAMED_CLI  # the agent CLI that holds the conversation
    model: str | None = None
    session_id: str | None = None
    resume_env: dict[str, str] = {}  # the variables that the CLI needs to find that session
    afresh: bool = False  # the conversation to resume had expired, so this one is new
    transcript: bool = False  # the conversation was on its host's disk when the run ended
    resets_at: float | None = None
    windows: tuple[Window, ...] = ()  # the subscription's, as the CLI last gave them

    host: str | None = None
    workdir: str | None = None
    worktree: bool = False
    branch: str | None = None
    base: str | None = None
    head: str | None = None
    diffstat: str | None = None
    dirty: bool = False
    snapshot: str | None = None
    left_out: tuple[str, ...] = ()  # uncommitted work that the snapshot lacks, and why
    git_trouble: str | None = None
    git_pending: bool = False  # git had not answered in time, so the state of the work is unknown

    @field_validator("*", mode="before")
    @classmethod
    def _storable(cls, value: object) -> object:
        """A file's name need not be UTF-8, and an outcome that holds one must still be saved."""
        if isinstance(value, tuple | list):
            return tuple(legible(each) if isinstance(each, str) else each for each in value)
        return legible(value) if isinstance(value, str) else value
