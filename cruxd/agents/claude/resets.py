"""Reads when a usage limit ends from the CLI's error text, whose wording keeps changing."""

import re
from datetime import date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = re.compile(r"limit reached\|(\d{10})(?:\d{3})?\b", re.IGNORECASE)
_CLOCK = re.compile(
    rf"""\bresets?\s(?:(?:at|on)\s)?
    (?:(?P<month>{"|".join(_MONTHS)})[a-z]*\.?\s(?P<day>\d\d?),?\s(?:(?P<year>\d{{4}}),?\s)?(?:at\s)?)?
    (?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?:\s?(?P<half>[ap])\.?m)?\b
    (?:\.?\s\((?P<zone>[\w/+-]{{1,64}})\))?""",
    re.IGNORECASE | re.VERBOSE,
)
# A message is read a moment after it was written, and its time is rounded: one that has just
# passed means now, not this time tomorrow.
_JUST_PASSED = 15 * 60
_FURTHEST = 8 * 24 * 3600  # the longest limit is a week's


def reset_time(error: str, now: float, local: tzinfo) -> float | None:
    """Epoch seconds, never before `now`. None if the wording is new or the time is absurd."""
    try:
        times = _readings(" ".join(error.split()), now, local)
    except (ValueError, LookupError, OverflowError, OSError):  # no such time, date or zone
        return None
    soonest = min((at for at in times if -_JUST_PASSED <= at - now <= _FURTHEST), default=None)
    return None if soonest is None else max(soonest, now)


def _readings(error: str, now: float, local: tzinfo) -> list[float]:
    """Each moment that the text could mean: it may leave out the year, or the whole date."""
    if epoch := _EPOCH.search(error):
        return [float(epoch[1])]
    clock = _CLOCK.search(error)
    if not clock or not (clock["half"] or clock["minute"]):
        return []
    hour, minute = int(clock["hour"]), int(clock["minute"] or 0)
    if clock["half"]:
        if not 1 <= hour <= 12:
            return []
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    zone = ZoneInfo(clock["zone"]) if clock["zone"] else local
    today = datetime.fromtimestamp(now, zone).date()
    days = [today + timedelta(days=n) for n in range(-1, 9)]
    if clock["month"]:
        month = _MONTHS.index(clock["month"].lower()) + 1
        days = [day for day in days if _is_named(day, month, clock)]
    return [datetime(d.year, d.month, d.day, hour, minute, tzinfo=zone).timestamp() for d in days]


def _is_named(day: date, month: int, clock: re.Match[str]) -> bool:
    named = (int(clock["year"] or day.year), month, int(clock["day"]))
    return (day.year, day.month, day.day) == named
