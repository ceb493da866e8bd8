"""Evidence: the one record of what has been found about a commit, on a change or a plain thread."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cruxd.protocol.changes.names import GateName, Verdict


class Evidence(BaseModel):
    """What a host saw, or a reviewer said, about one commit."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    gate: GateName
    head: str = Field(description="The commit that it belongs to. It counts for no other.")
    passed: bool
    at: float
    detail: str = ""
    # A failure has a cause if it is a conflict, or if the target fails by itself.
    cause: Literal["conflict", "base"] | None = None
    commit: str | None = Field(default=None, description="From the merge on: the merge commit.")
    into: str | None = Field(default=None, description="The branch that was merged into.")
    base: str | None = None  # the commit that the work was tested on, or compared with
    reviewer: str | None = None  # only a review sets this field and those below
    verdict: Verdict | None = None
    findings: str | None = None
    round: int | None = None


def latest_in(evidence: Sequence[Evidence], gate: GateName, head: str | None) -> Evidence | None:
    """The record that counts for a gate at a commit, from evidence that is given oldest first."""
    return next((e for e in reversed(evidence) if e.gate == gate and e.head == head), None)
