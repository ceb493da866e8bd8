"""The fixed sets of words that changes use. The command line imports them without pydantic."""

from typing import Literal

# In these fields of a request, a change's slug may stand for the number of its thread.
THREAD_FIELDS = frozenset({"item", "items", "after"})

GateName = Literal[
    "worktree", "implement", "tests", "review", "merge", "push", "deploy", "live-test"
]
HostGate = Literal["tests", "push", "deploy", "live-test"]  # the gates whose command a host runs
GateState = Literal["passed", "failed", "pending"]
Verdict = Literal["approve", "changes", "none", "cancelled"]
LeadAct = Literal["merge", "push", "deploy"]  # A host's configuration may let a lead do these.
Mover = Literal["author", "host", "reviewer", "lead"]  # who has to act for a gate to pass
Scope = Literal["nudge", "spawn"]
MemberKind = Literal["lead", "crew"]
MemberState = Literal["idle", "busy", "down", "away"]
