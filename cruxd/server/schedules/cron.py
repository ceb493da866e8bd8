"""When a cron expression next comes due, by the clocks of a time zone.

Daylight saving is handled as in Debian's cron. A fixed time that the clocks skip comes due at the
first minute after the gap, and one that they pass twice comes due only the first time.
"""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from cruxd.system.errors import Refusal

_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_time(cron: str, timezone: str, now: float) -> float:
    # During the second pass of a repeated hour, cronsim may still offer a time from the first.
    later = (moment.timestamp() for moment in _times(cron, timezone, now))
    if due := next((at for at in later if at > now), None):
        return due
    raise Refusal(f"The time {cron!r} never comes. Check its day and its month.", "invalid")


def in_words(cron: str) -> str:
    return _times(cron, "UTC", 0).explain()


def _times(cron: str, timezone: str, now: float) -> CronSim:
    try:
        zone = ZoneInfo(timezone)
    except (LookupError, ValueError, OSError):
        raise Refusal(
            f"There is no time zone {timezone!r}. Write its IANA name, such as Europe/Zurich.",
            "invalid",
        ) from None
    fields = _WORDS.get(cron.lower(), cron)
    try:
        if len(fields.split()) != 5:  # cronsim would take the first of six for seconds.
            raise CronSimError("It needs five fields")
        return CronSim(fields, datetime.fromtimestamp(now, zone))
    except CronSimError as error:
        raise Refusal(
            f"{cron!r} is not a cron expression. {error}.\n"
            'Give the minute, hour, day, month and weekday, in quotes: "0 2 * * *" is 2am daily.',
            "invalid",
        ) from None
