"""Reads a time of day as people type it: `23:00`, `11pm`, or `2027-03-01 23:00`."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

_OF_DAY = re.compile(r"(\d\d?)(?:[:.](\d\d))?(?::(\d\d))?\s*(?:([ap])\.?m\.?)?")


def parse_moment(text: str, now: float) -> float:
    """Seconds since the epoch. A time with no date is its next one, on this machine's clock."""
    with suppress(ValueError, OverflowError):
        if of_day := _time_of_day(text.strip().lower()):
            today = datetime.fromtimestamp(now).date()
            days = (datetime.combine(today + timedelta(days=n), of_day) for n in (0, 1))
            # The present minute means now, and not this time tomorrow.
            return next(at for day in days if (at := day.timestamp()) > now - 60)
        if ":" in text and (at := datetime.fromisoformat(text.strip()).timestamp()):
            if at > now - 60:
                return at
            text += ", which has passed,"
    raise ValueError(f"{text[:60]} is not a time to come, such as 23:00, 11pm or 2030-03-01 23:00")


def _time_of_day(text: str) -> time | None:
    if not (found := _OF_DAY.fullmatch(text)):
        return None
    hour, minute, second, half = found.groups()
    if half and 1 <= int(hour) <= 12:
        return time(int(hour) % 12 + 12 * (half == "p"), int(minute or 0), int(second or 0))
    # A bare 11 could be morning or night.
    return time(int(hour), int(minute), int(second or 0)) if minute and not half else None
