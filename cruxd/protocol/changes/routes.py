"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, NotRequired, TypedDict

from cruxd.protocol.changes.names import (
    GateName,
    GateState,
    HostGate,
    MemberKind,
    MemberState,
    Mover,
    Scope,
    Verdict,
)
from cruxd.protocol.threads.routes import ThreadClosed
from cruxd.protocol.wire import Route


class TaskReply(TypedDict):
    """One task of a change."""

    text: str
    done: bool


class EvidenceReply(TypedDict):
    """What a host saw, or a reviewer said, about the commit `head`. It counts for no other.

    From the merge on, `commit` is the merge commit and `into` the branch that received it. `base`
    is the commit that it was tested on, or compared with. A failure has a `cause` if it is a
    conflict, or if the target fails by itself. The fields from `reviewer` on belong to a review.
    """

    gate: GateName
    head: str
    passed: bool
    at: float
    detail: str
    cause: Literal["conflict", "base"] | None
    commit: str | None
    into: str | None
    base: str | None
    reviewer: str | None
    verdict: Verdict | None
    findings: str | None
    round: int | None


class StandingReply(TypedDict):
    """How a change stands at one gate. `evidence` is the latest record for the head commit."""

    name: GateName
    state: GateState
    summary: str
    waits_on: Mover | None
    evidence: EvidenceReply | None


class ChangeReply(TypedDict):
    """A change. `agent` holds its claim, and `gate` is the first gate that has not passed.

    `next` says what is missing or what to do, and `trouble` why its host could not gather evidence.
    """

    slug: str
    item: int
    project: str
    title: str
    role: str | None
    ready: bool
    open: bool
    agent: str | None
    gate: GateName | None
    waits_on: Mover | None
    next: str
    gates: list[StandingReply]
    tasks: list[TaskReply]
    branch: str | None
    workdir: str | None
    head: str | None
    run: str | None
    blocked: bool
    trouble: str | None
    progress_at: float


class LedgerEntry(TypedDict):
    """One thing that the coordinator did, and the rule that called for it."""

    key: str
    at: float
    action: str
    rule: str
    outcome: str


class ChangeRecord(ChangeReply):
    """A change with its history, oldest first."""

    evidence: list[EvidenceReply]
    ledger: list[LedgerEntry]


class ClaimReply(TypedDict):
    """An agent's hold on a change. `looping` is false once the agent has been stopped.

    `turns` counts the turns that have ended since the assignment. `told` is the change's progress
    when the agent last heard of it.
    """

    agent: str
    claimed_at: float
    heartbeat_at: float
    acknowledged: bool
    turns: int
    looping: bool
    told: int
    slug: str
    item: int
    gate: GateName | None
    workdir: str | None


class MemberReply(TypedDict):
    """An agent on the roster. cruxd runs the turns of a `native` one, and the others read a tail.

    `mail` is true if a message is waiting for its next turn. `seen_at` is when its tail was last
    there, and `claim` is the slug of the change that it holds.
    """

    name: str
    project: str
    kind: MemberKind
    role: str | None
    model: str | None
    native: bool
    state: MemberState
    run: str | None
    mail: bool
    seen_at: float | None
    claim: str | None


class Nudged(MemberReply):
    """The agent, and the id of the message that it was sent.

    `repeated` says that it had just been sent the same words, so nothing more was sent.
    """

    message: int
    repeated: bool


class DecisionReply(TypedDict):
    """An open need of the kind `decide`."""

    need: int
    item: int
    project: str
    kind: str
    actor: str
    at: float
    question: str


class GrantReply(TypedDict):
    """A lead's leave to direct a project's agents. With no `until`, it lasts until revoked."""

    project: str
    lead: str
    scope: list[Scope]
    granted_at: float
    until: float | None


class Board(TypedDict):
    """The open changes and all who work on them. `grants` has only those that are in force."""

    changes: list[ChangeReply]
    claims: list[ClaimReply]
    roster: list[MemberReply]
    decisions: list[DecisionReply]
    grants: list[GrantReply]


class GateResult(TypedDict):
    """What came of a gate's command. `passed` is null until the host has answered."""

    slug: str
    gate: HostGate
    errand: str
    passed: bool | None
    detail: NotRequired[str | None]
    commit: NotRequired[str]


SWARM_STATUS = Route[Board]("GET /api/board")
SWARM_ASSIGN = Route[ChangeReply]("POST /api/agents/{agent}/assign")
SWARM_NUDGE = Route[Nudged]("POST /api/agents/{agent}/nudge")
SWARM_STOP = Route[MemberReply]("POST /api/agents/{agent}/stop")
GIVE_GRANT = Route[GrantReply]("POST /api/grants")
REVOKE_GRANT = Route[list[GrantReply]]("POST /api/grants/revoke")
ADD_AGENT = Route[MemberReply]("POST /api/agents")
REMOVE_AGENT = Route[MemberReply]("POST /api/agents/{agent}/remove")
ADD_CHANGE = Route[ChangeReply]("POST /api/changes")
SHOW_CHANGE = Route[ChangeRecord]("GET /api/changes/{slug}")
EDIT_CHANGE = Route[ChangeReply]("POST /api/changes/{slug}")
CHECK_TASKS = Route[ChangeReply]("POST /api/changes/{slug}/tasks")
CLAIM_CHANGE = Route[ChangeReply]("POST /api/changes/{slug}/claim")
RELEASE_CHANGE = Route[ChangeReply]("POST /api/changes/{slug}/release")
REVIEW_CHANGE = Route[ChangeReply]("POST /api/changes/{slug}/review")
GATHER = Route[ChangeReply]("POST /api/changes/{slug}/gather")
RUN_GATE = Route[GateResult]("POST /api/changes/{slug}/gates/{gate}")
COMPLETE = Route[ThreadClosed]("POST /api/changes/{slug}/complete")
