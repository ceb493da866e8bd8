"""Decides which deaths are worth another try, and how long to wait before it.

A death is worth one if nobody meant it and its cause is likely to have passed. TERM and INT are
how people stop programs, and a deadline, a memory cap or a silent exit would only come again.
"""

import re
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSYS, SIGTRAP

from cruxd.contract.outcome import Outcome

MOST_CRASHES = 2
MOST_QUOTAS = 3

_CRASH_SIGNALS = (SIGKILL, SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS)
# Every agent CLI passes on HTTP's own words for these, so one pattern serves them all.
_PASSING = re.compile(
    r"(error|status|http|code)\W{1,4}5\d\d\b|\b5\d\d (internal|bad gateway|service|gateway)"
    r"|overloaded|high demand|internal server error|service unavailable|bad gateway"
    r"|(connection|socket|stream)( \w+){0,3} (error|reset|closed|lost|dropped|refused|ended"
    r"|disconnected|interrupted|timeout|hang up)|(request|operation) timed out|unable to connect"
    r"|fetch failed|no response from|ECONN(RESET|REFUSED)|ETIMEDOUT",
    re.IGNORECASE,
)
# The seconds before the first resume, and before the second.
_AFTER_SIGNAL = (1, 5)
_AFTER_LOSS = (5, 30)  # A machine that has just restarted may not have its network yet.
_AFTER_API_ERROR = (20, 180)


def crashed(outcome: Outcome) -> bool:
    """Whether a signal that nobody sends on purpose, or that cannot be caught, ended the run."""
    signalled = (outcome.exit_code or 0) - 128 in _CRASH_SIGNALS
    return signalled and outcome.cause in ("silent", "exit", "empty")


def pause_after(outcome: Outcome, crashes: int) -> float | None:
    """The seconds to wait before resuming a task that had crashed so often. None means never."""
    if outcome.cancel or crashes >= MOST_CRASHES:
        return None
    if crashed(outcome):
        return _AFTER_SIGNAL[crashes]
    if outcome.cause == "lost":
        return _AFTER_LOSS[crashes]
    if outcome.cause == "error" and _PASSING.search((outcome.error or "")[:2000]):
        return _AFTER_API_ERROR[crashes]
    return None
