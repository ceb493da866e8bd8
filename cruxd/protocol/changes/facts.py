"""The values that the coordinator decides on: everything that a gate or a rule may look at."""

from pydantic import BaseModel, ConfigDict, Field

from cruxd.protocol.changes.names import GateName, GateState, MemberKind, MemberState, Mover, Scope
from cruxd.protocol.checks.evidence import Evidence

COORDINATOR = "coordinator"  # the name that the coordinator signs its posts with


class Fact(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Gate(Fact):
    name: GateName
    stall_age: float
    rounds: int = 3  # only the review gate uses `rounds`, `cli` and `model`
    cli: str | None = None
    model: str | None = None


class Task(Fact):
    text: str
    done: bool = False


class Standing(Fact):
    """How a change stands at one gate."""

    name: GateName
    state: GateState
    summary: str = Field(description="One line: what was seen, or what is missing.")
    waits_on: Mover | None
    evidence: Evidence | None = Field(description="The latest record for the head commit.")


class Claim(Fact):
    agent: str
    claimed_at: float
    heartbeat_at: float
    acknowledged: bool
    turns: int = Field(description="The agent's turns that have ended since it was assigned.")
    looping: bool = Field(description="False once it is stopped: then the agent hears no more.")
    told: int = Field(description="The change's progress when the agent last heard of it.")


class Change(Fact):
    item: int
    slug: str
    project: str
    title: str = ""
    role: str | None = None
    ready: bool = False
    live: bool = True  # its thread is open
    gates: tuple[Gate, ...]
    tasks: tuple[Task, ...] = ()
    evidence: tuple[Evidence, ...] = ()  # oldest first
    claim: Claim | None = None

    branch: str | None = None
    workdir: str | None = None
    base: str | None = None
    head: str | None = None
    has_worktree: bool = False
    unsaved: str | None = None  # what its worktree holds that the head does not
    stale: bool = False  # the worktree may have changed since its host last looked
    touched_at: float = 0  # when the change last became stale
    trouble: str | None = None  # why its host could not gather evidence

    run: str | None = None  # its thread's open run
    blocked: bool = False  # its thread has an open need
    progress: int = 0  # counts its claims, commits, checked tasks and evidence
    progress_at: float = 0

    @property
    def has_work(self) -> bool:
        return self.head not in (None, self.base)


class Member(Fact):
    """An agent on the roster."""

    name: str
    project: str
    kind: MemberKind = "crew"
    role: str | None = None
    model: str | None = None
    native: bool = Field(default=True, description="cruxd runs its turns; else it is on a tail.")
    state: MemberState = "idle"
    run: str | None = None
    mail: bool = Field(default=False, description="A message is waiting to be its next turn.")
    seen_at: float | None = Field(default=None, description="When its tail was last there.")
    claim: str | None = Field(default=None, description="The slug of the change that it holds.")


class Need(Fact):
    need: int
    item: int
    project: str
    kind: str
    actor: str
    at: float
    question: str


class Grant(Fact):
    project: str
    lead: str
    scope: tuple[Scope, ...]
    granted_at: float
    until: float | None = None

    def in_force(self, now: float) -> bool:
        return self.until is None or now < self.until
