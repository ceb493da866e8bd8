"""What a run's output amounts to, in the same terms for every agent CLI.

The verdict knows nothing else of the output. Exit codes and error texts differ from one CLI to the
next, so it is each CLI's reader that says whether the run failed, why, and if it was interrupted.
"""

from dataclasses import dataclass
from typing import Literal

# `quota` is the vendor's usage limit. `limit` is the run's own budget or number of turns.
# The last two are for a plain program, whose output says nothing of how it ended.
Failure = Literal["error", "auth", "quota", "limit", "exit", "lost"]


@dataclass(frozen=True)
class Window:
    """How much of a subscription's allowance for some hours or days has been used."""

    name: str  # as the CLI gives it, such as `five_hour`
    used: float  # from 0 to 1
    resets_at: float

    @property
    def label(self) -> str:
        return self.name.replace("_", "-")


@dataclass(frozen=True)
class Result:
    """All the results that a run printed, taken together. All text has been cleaned."""

    whole: bool  # the last result parsed; otherwise it is damaged
    report: str = ""  # the worker's own words from every result, in order; never an error's text
    partial: bool = False  # some of the report may be lost, not only bookkeeping
    typed: bool = True  # the output itself called it a result, so that is no guess from a fragment
    failure: Failure | None = None  # set if the last result is an error
    aborted: bool = False  # that error is the CLI's answer to a signal
    error: str = ""  # what that error says
    resets_at: float | None = None  # when the usage limit ends, if the output gave that as a number
    session_id: str | None = None
    turns: int | None = None  # summed over the results
    total_cost_usd: float | None = None  # cumulative over the whole conversation
    model: str | None = None
    windows: tuple[Window, ...] = ()
    denied: tuple[str, ...] = ()  # each denied call once: `Write`, `Bash(git push origin)`

    @property
    def is_error(self) -> bool:
        return self.failure is not None

    @property
    def usable(self) -> bool:
        return self.whole and not self.is_error and bool(self.report.strip())
