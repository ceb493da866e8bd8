"""A run as the database holds it, and the narrower views of it that some queries give."""

from dataclasses import dataclass
from typing import Literal

from cruxd.contract.outcome import Cancel, Ending, Kind, Outcome
from cruxd.protocol.runs.live import Live
from cruxd.protocol.runs.operations import Options

# A run is `starting` from when it is handed to a host until the host says that it is alive.
RunState = Literal["queued", "starting", "running", "ended"]


@dataclass
class Run:
    id: str
    project: str
    item: int | None  # A lead's turn and a probe have no thread.
    kind: Kind
    actor: str  # The byline of its posts. For a member's turn, this is the member's name.
    state: RunState
    brief: str
    options: Options
    cli: str | None  # None while it is queued and leaves the choice to its host.
    movable: bool  # It may go to a fallback while its own CLI is closed.
    unattended: bool  # No human asked for it, so it counts against the daily cap.
    foreground: bool
    after_item: int | None  # The thread that must report before it starts.
    resume_run: str | None  # The run whose conversation it continues.
    resumes: int  # How many times in a row its task has been resumed after a usage limit.
    crashes: int  # How many times in a row its task has been resumed after a crash.
    origin: str | None  # The run whose budget it shares, if nobody asked for this one.
    inbox_to: int | None  # The last event that a member's turn was told of.
    in_place: bool
    checkout: str | None
    pinned: str | None  # The only host that may take it.
    host: str | None
    held: bool  # Its host has yet to deliver an outcome.
    session_id: str | None
    cancel: Cancel | None
    created_at: float
    ended_at: float | None
    ending: Ending | None
    total_cost_usd: float | None
    outcome: Outcome | None  # This lacks the report; `queue.outcome_of` puts the two together.
    report: str | None


@dataclass
class NextRun(Run):
    would_use: str | None  # The checkout that it would take, if it works in place.


@dataclass
class OpenRun:
    """A run that has not ended, with its thread's row and without its brief, which may be big."""

    id: str
    item: int | None
    project: str
    kind: Kind
    actor: str
    cli: str | None
    movable: bool
    state: RunState
    pid: int | None
    host: str | None
    pinned: str | None
    in_place: bool
    checkout: str | None
    after_item: int | None
    not_before: float | None
    unattended: bool
    flagged: bool
    cancel: Cancel | None
    created_at: float
    started_at: float | None
    heard_at: float | None
    title: str | None
    status: str | None
    thread_state: str | None
    options: Options
    live: Live | None
    unheard: int
    taken_by: str | None


@dataclass
class ModelClues:
    """Where a run names its model: what it asked for, what it was seen to use, and its outcome."""

    options: Options
    live: Live | None
    outcome: Outcome | None

    @property
    def model(self) -> str | None:
        clues = (self.outcome, self.live, self.options)
        return next((clue.model for clue in clues if clue and clue.model), None)


@dataclass
class HeldRun:
    """A run whose host has yet to deliver an outcome."""

    id: str
    item: int | None
    project: str
    kind: Kind
    state: RunState
    cancel: Cancel | None
    pid: int | None
    session_id: str | None


@dataclass
class Placement:
    """Where a run is taking place."""

    item: int | None
    project: str
    host: str | None


@dataclass
class Dependency:
    """The run on thread `item` waits for other threads to report."""

    item: int
    after_all: tuple[int, ...]


@dataclass
class Dependant:
    """A run that waits for other threads to report."""

    id: str
    project: str
    options: Options
    brief: str
    after_all: tuple[int, ...]


@dataclass
class Backlog:
    """Whether a project has a lead's turn, and any other run, that any host may take."""

    project: str
    turns: bool
    queue: bool


@dataclass
class ThreadNews:
    """A thread that may belong in the digest, with the last of its runs that reached a host."""

    item: int
    project: str
    title: str
    state: str
    status: str | None
    branch: str | None
    workdir: str | None
    merged: str | None  # The commit of its branch that was last merged.
    merged_at: float | None
    cost_usd: float | None
    estimated: bool
    unpriced: int
    ended_at: float | None
    outcome: Outcome | None
    report: str | None


@dataclass
class ProjectSpend:
    project: str
    runs: int
    unpriced: int
    usd: float
    unattended_usd: float
    estimated_usd: float


@dataclass
class ClosedThread:
    id: int
    state: Literal["done", "dropped"]
    host: str | None
    base: str | None
