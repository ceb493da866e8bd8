"""What the detector found in a worker's output, and all that the verdict may know of it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """A run's result objects, taken together. All text has been cleaned."""

    whole: bool  # the last result parsed; otherwise it is damaged
    report: str = ""  # the worker's own words from every result, in order; never an error's text
    partial: bool = False  # some of the report may be lost, not only bookkeeping
    typed: bool = True  # the last result's `"type":"result"` was seen
    is_error: bool = False  # the last result has `is_error`, or an `error_*` subtype
    error: str = ""  # what that error says, from `result` or `errors`
    subtype: str | None = None
    terminal_reason: str | None = None
    api_error_status: int | None = None
    resets_at: float | None = None  # from the latest `rate_limit_event`, if it was a refusal
    session_id: str | None = None
    turns: int | None = None  # summed over the results
    total_cost_usd: float | None = None  # cumulative over the whole conversation
    denied: tuple[str, ...] = ()  # each denied call once: `Write`, `Bash(git push origin)`

    @property
    def usable(self) -> bool:
        return self.whole and not self.is_error and bool(self.report.strip())

    @property
    def aborted(self) -> bool:
        return self.is_error and (self.terminal_reason or "").startswith("aborted")
