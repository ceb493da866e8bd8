"""Where the timeline's bars and ticks go, in percent of its width, and where its controls lead."""

import math
from dataclasses import dataclass
from itertools import pairwise

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880)  # minutes
_MOST_TICKS = 5
_SHORTEST = 120  # seconds across the chart
_LONGEST = 168 * 3600


@dataclass(frozen=True)
class Axis:
    start: float
    end: float

    @classmethod
    def fitting(cls, spans: list[tuple[float, float | None]], since: float, until: float) -> "Axis":
        """Runs from the first start to the last ending, so that the night fills the width."""
        end = min(until, max((ended or until for _, ended in spans), default=until))
        start = max(since, min((started for started, _ in spans), default=since))
        return cls(min(start, end - _SHORTEST), end)

    def at(self, moment: float) -> float:
        return round(min(max((moment - self.start) / (self.end - self.start), 0), 1) * 100, 3)

    def bar(self, started: float, ended: float | None) -> tuple[float, float]:
        """A bar's left edge and its true width, so that two overlap only if their runs did."""
        left = self.at(started)
        return left, round(self.at(ended or self.end) - left, 3)

    def ticks(self) -> list[float]:
        """The round times to label, except those so near an edge that the label would be cut."""
        step = next(m * 60 for m in _STEPS if (self.end - self.start) / (m * 60) <= _MOST_TICKS)
        moments = range(math.ceil(self.start / step) * step, int(self.end), step)
        return [moment for moment in moments if 8 <= self.at(moment) <= 92]

    def stretches(self) -> list["Axis"]:
        """The parts between the ticks, each of which a tap zooms in on."""
        edges = pairwise([self.start, *self.ticks(), self.end])
        return [Axis(start, max(end, start + _SHORTEST)) for start, end in edges]

    def moved(self, *, by: float = 0, times: float = 1) -> "Axis":
        """The axis `by` widths later, and `times` as wide."""
        width = self.end - self.start
        middle = self.start + width * (0.5 + by)
        half = min(max(width * times, _SHORTEST), _LONGEST) / 2
        return Axis(middle - half, middle + half)

    @property
    def address(self) -> str:
        return f"/timeline?since={math.floor(self.start)}&until={math.ceil(self.end)}"
