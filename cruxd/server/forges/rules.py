"""Decides what to do about a thread's pull request, from what is known of it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cruxd.protocol.checks.routes import Checks
from cruxd.protocol.forges.errands import Pull, Pushes, Seen
from cruxd.protocol.forges.routes import CiState, PublishStatus

_FRESH = 120  # seconds after a change
_LONGEST_REST = 3600  # seconds between looks at the CI of a pull request on which nothing happens
_LONGEST_REST_IN_CI = 300


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Wish(_Stored):
    """A push that is wanted, and has yet to be made. It is sent to the host again at `retry_at`."""

    head: str | None
    actor: str | None  # The human who asked for it, if any.
    checked: str | None = None  # The commit that the checks last ran on.
    awaits_checks: bool = False  # It is sent again when they have settled.
    draft: bool = False
    request: str | None = None  # The name under which that human waits for the result.
    errand: str | None = None
    retry_at: float = 0


class Result(_Stored):
    """How a human's latest request went."""

    request: str
    status: PublishStatus
    detail: str


class Record(_Stored):
    key: str
    revision: int = 0  # It grows with each push, so that a look from before one can be set aside.
    wish: Wish | None = None
    result: Result | None = None
    pushes: Pushes = Field(default_factory=Pushes)
    pull: Pull | None = None
    ci: CiState = "none"
    base_tip: str | None = None
    conflicts: tuple[str, ...] = ()
    changed_at: float = 0
    read_at: float = 0  # When its CI was last read.
    heard: tuple[str, ...] = ()  # The keys of the feedback that has gone to the worker.
    unanswered: tuple[str, ...] = ()  # A phrase for each piece of it that has had no answer yet.
    told_after: str | None = None  # The last run that had reported when that feedback was sent.
    trouble: str | None = None

    @property
    def is_open(self) -> bool:
        return self.pull is not None and self.pull.state == "open"


def after_checks(
    record: Record | None, checks: Checks, *, opens: bool, reported: str | None
) -> Literal["publish", "ask_owner"] | None:
    """What follows when a thread's checks settle.

    `record` is None unless its pull request is followed or wanted. `opens` says that one may be
    opened unasked, and `reported` is its last worker's run, if that reported.
    """
    if not record:
        return "publish" if opens and reported and checks["standing"] == "ready" else None
    owed = bool(record.unanswered) and reported not in (None, record.told_after)
    if checks["standing"] in ("failing", "conflict"):
        return "ask_owner" if owed else None
    unpushed = (checks["head"],) != record.pushes.ours[-1:]
    return "publish" if checks["standing"] == "ready" and (owed or unpushed) else None


def due(record: Record, now: float) -> Literal["all", "ci"] | None:
    """What to read of a pull request, although the forge's list shows no change to it.

    CI leaves no trace in that list, so it is read often after a change, and ever more rarely. The
    list's times are in whole seconds, so just after a change it may hide a comment as well.
    """
    longest = _LONGEST_REST_IN_CI if record.ci == "pending" else _LONGEST_REST
    if now - record.read_at < min((now - record.changed_at) / 3, longest):
        return None
    return "all" if record.read_at - record.changed_at < _FRESH else "ci"


def after_look(record: Record, seen: Seen, now: float) -> Record:
    ci = seen.ci or record.ci
    changed = seen.pull != record.pull or ci != record.ci or seen.feedback
    # What was said of an earlier commit cannot come up again.
    heard = (*record.heard, *(feedback.key for feedback in seen.feedback))
    heard = tuple(k for k in heard if seen.pull.head in k or not k.startswith(("ci:", "conflict:")))
    return record.model_copy(
        update={
            "pull": seen.pull,
            "ci": ci,
            "base_tip": seen.base_tip,
            "conflicts": seen.conflicts,
            "changed_at": now if changed else record.changed_at,
            "read_at": now if seen.ci else record.read_at,
            "heard": heard,
        }
    )


def ending(
    seen: Seen, *, busy: bool, merged_here: str | None
) -> Literal["close", "keep", "drop"] | None:
    """What the end of a pull request means for its thread.

    `busy` says that a worker is on it, and `merged_here` is the commit that was merged locally.
    """
    if seen.pull.state == "merged" or (seen.pull.state, seen.pull.head) == ("closed", merged_here):
        return "keep" if seen.unpushed or busy else "close"
    return "drop" if seen.pull.state == "closed" else None
