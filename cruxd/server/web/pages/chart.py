"""Where the timeline's bars and ticks go, in percent of its width."""

import math
from dataclasses import dataclass

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880)  # minutes
_MOST_TICKS = 5
_THINNEST = 1.2


@dataclass(frozen=True)
class Axis:
    start: float
    end: float

    @classmethod
    def fitting(cls, starts: list[float], since: float, until: float) -> "Axis":
        """The axis starts at the first run, so that a short night fills the chart's width."""
        return cls(max(since, min([*starts, until - 300])), until)

    def at(self, moment: float) -> float:
        return round(min(max((moment - self.start) / (self.end - self.start), 0), 1) * 100, 2)

    def bar(self, started: float, ended: float | None) -> tuple[float, float]:
        """A bar's left edge and width. Even the quickest run gets a width that can be seen."""
        left = min(self.at(started), 100 - _THINNEST)
        return left, round(max(self.at(ended or self.end) - left, _THINNEST), 2)

    def ticks(self) -> list[float]:
        """The round times to label, except those so near an edge that the label would be cut."""
        step = next(m * 60 for m in _STEPS if (self.end - self.start) / (m * 60) <= _MOST_TICKS)
        moments = range(math.ceil(self.start / step) * step, int(self.end), step)
        return [moment for moment in moments if 7 <= self.at(moment) <= 93]
