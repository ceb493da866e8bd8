"""The verdict: from what is known of a finished run to exactly one ending.

A wrong Died is as bad as a missed one, so nothing here is a guess. A report wins if the exit was
clean; a cancel counts only if it can explain the end; and everything else is Died. This one table
serves every agent CLI, because a `Result` says the same things whichever CLI printed it.
"""

import math
from dataclasses import dataclass

from cruxd.contract.outcome import Cancel, Cause, Ending, Stop
from cruxd.contract.result import Result

TOMBSTONE_LIFE = 24 * 3600
FILE_CLOCK_LAG = 0.02  # An exit is timed by a file's mtime, which trails the clock by a tick.


@dataclass(frozen=True)
class Tombstone:
    cancel: Cancel
    at: float  # infinite if it is known to have come after the exit

    def ordered(self, came_first: bool | None, exited_at: float) -> "Tombstone":
        """Corrects its time by what was seen of the order, as the wall clock may have jumped."""
        if came_first is None or self.at == math.inf:
            return self
        return Tombstone(self.cancel, min(self.at, exited_at) if came_first else math.inf)

    def covers(self, moment: float) -> bool:
        return -FILE_CLOCK_LAG <= moment - self.at < TOMBSTONE_LIFE


@dataclass(frozen=True)
class Facts:
    result: Result | None
    exit_code: int | None  # as a shell reports it; None if the keeper was lost
    exited_at: float
    tombstone: Tombstone | None = None
    stop: Stop | None = None  # why cruxd signalled the worker, recorded while it was still alive
    launched: bool = True
    oom: bool = False


def judge(facts: Facts) -> tuple[Ending, Cause | None]:
    result, code = facts.result, facts.exit_code
    claimed = facts.stop == "tombstone" or (
        facts.tombstone is not None and facts.tombstone.covers(facts.exited_at)
    )
    clean = code in (0, None) or claimed or facts.stop is not None
    if result and not (result.whole or result.is_error or result.typed or result.report.strip()):
        result = None  # A few bytes of bookkeeping say nothing about how the run ended.
    signalled = facts.stop is not None or code is None or code >= 128

    if result and result.usable and clean:
        return "reported", None
    if result and not result.whole and not result.is_error and clean:
        return "unreadable", None
    if facts.stop == "deadline":
        return "died", "timeout"
    if facts.stop == "budget":
        return "died", "limit"
    if claimed and (result.aborted if result else signalled):
        return "cancelled", None
    return "died", _cause(facts)


def _cause(facts: Facts) -> Cause:
    result = facts.result
    if not facts.launched:
        return "launch"
    if facts.oom and facts.exit_code == 137 and (not result or result.failure in (None, "exit")):
        return "oom"
    if result and result.failure:
        return result.failure
    if result and result.whole and not result.usable:
        return "empty"
    if facts.exit_code is None:
        return "lost"
    if result and facts.exit_code:
        return "exit"
    return "launch" if facts.exit_code in (126, 127) else "silent"
