"""The verdict: from what is known of a finished run to exactly one ending.

A wrong Died is as bad as a missed one, so nothing here is a guess. A report wins if the exit was
clean; a cancel counts only if it can explain the end; and everything else is Died.
"""

import re
from dataclasses import dataclass

from cruxd.contract.outcome import Cancel, Cause, Ending, Stop
from cruxd.contract.result import Result

TOMBSTONE_LIFE = 24 * 3600
_FILE_CLOCK_LAG = 0.02  # an exit is timed by a file's mtime, which trails the clock by a tick

_AUTH = re.compile(
    r"not logged in|/login|failed to authenticate|invalid api key|authentication_error"
    r"|oauth (session|token)|api error: 401",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"hit your [\w -]*limit|(usage|hour|weekly|daily|monthly|session) limit|rate.limit"
    r"|credit balance|out of (extra )?usage|api error: 429"
    r"|(?<!disk )\bquota\b|\bresets (at |on |in )?([a-z]{3} )?\d",
    re.IGNORECASE,
)
_WILL_NOT_START = re.compile(
    r"^(No conversation found|error: (unknown )?option|Error: (Invalid MCP|Session ID)"
    r"|--dangerously-skip-permissions cannot)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Tombstone:
    cancel: Cancel
    at: float

    def covers(self, moment: float) -> bool:
        return -_FILE_CLOCK_LAG <= moment - self.at < TOMBSTONE_LIFE


@dataclass(frozen=True)
class Facts:
    result: Result | None
    exit_code: int | None  # as a shell reports it; None if the keeper was lost
    exited_at: float
    tombstone: Tombstone | None = None
    stop: Stop | None = None  # what we recorded before we signalled it, while it was alive
    launched: bool = True
    oom: bool = False


def judge(facts: Facts) -> tuple[Ending, Cause | None]:
    result, code = facts.result, facts.exit_code
    claimed = facts.stop == "tombstone" or (
        facts.tombstone is not None and facts.tombstone.covers(facts.exited_at)
    )
    clean = code in (0, None) or claimed or facts.stop is not None
    if result and not (result.whole or result.is_error or result.typed or result.report.strip()):
        result = None  # a few bytes of bookkeeping, which say nothing
    signalled = facts.stop is not None or code is None or code >= 128

    if result and result.usable and clean:
        return "reported", None
    if result and not result.whole and not result.is_error and clean:
        return "unreadable", None
    if facts.stop == "deadline":
        return "died", "timeout"
    if claimed and (result.aborted if result else signalled):
        return "cancelled", None
    return "died", _cause(facts)


def refused_to_start(result: Result | None, stderr: str) -> bool:
    """Whether claude gave up before its first turn, and so left no conversation to resume."""
    return not (result and (result.turns or result.report)) and bool(_WILL_NOT_START.search(stderr))


def _cause(facts: Facts) -> Cause:
    result = facts.result
    if not facts.launched:
        return "launch"
    if result and result.is_error:
        return _cause_of_error(result)
    if facts.oom and facts.exit_code == 137:
        return "oom"
    if result and result.whole and not result.usable:
        return "empty"
    if facts.exit_code is None:
        return "lost"
    if result and facts.exit_code:
        return "exit"
    return "launch" if facts.exit_code in (126, 127) else "silent"


def _cause_of_error(result: Result) -> Cause:
    """Only an error's own text is searched. A report may quote any of these words."""
    if (result.subtype or "").startswith(("error_max_turns", "error_max_budget")):
        return "limit"
    if result.api_error_status == 429 or result.resets_at or _QUOTA.search(result.error[:2000]):
        return "quota"
    if result.api_error_status == 401 or _AUTH.search(result.error[:2000]):
        return "auth"
    return "error"
