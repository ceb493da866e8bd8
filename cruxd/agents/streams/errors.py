"""Tells from an error's text whether a limit or a login is to blame, and when the limit ends."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo

from cruxd.contract.result import Failure

CUT_OFF = "The answer was cut off at the model's output limit."
_QUOTA = re.compile(
    r"usage.limit|hit your [\w -]*limit|rate.limit|too many requests|status:? 429|(?<!disk )quota"
    r"|exhausted your|resource.(has been )?exhausted|out of (\w+ )?credits|credit balance"
    r"|insufficient.(balance|credits|funds)|spend cap|upgrade to plus|payment required",
    re.IGNORECASE,
)
_AUTH = re.compile(
    r"status:? 401|unauthorized|unauthenticated|not (logged|signed) in|(log|sign) in again"
    r"|(invalid|incorrect|missing|no) (api.key|authentication)"
    r"|api.key (not valid|is missing|expired)"
    r"|authentication (failed|required)|failed to (authenticate|log ?in|sign in)|invalid_grant"
    r"|token (could not be refreshed|refresh failed|(has |is )?expired)|set an auth method"
    r"|missing environment variable",
    re.IGNORECASE,
)
_DATE = re.compile(r"again at (\w{3}) (\d\d?)\w\w, (\d{4}) (\d\d?:\d\d [AP]M)")
_CLOCK = re.compile(r"again at (\d\d?:\d\d [AP]M)")
_EPOCH = re.compile(r"resets_at\W+(\d{10})\b")
_PART = r"(\d{1,9}(?:\.\d+)?) ?(ms|[dhms])[a-z]*"
_SPAN = re.compile(rf"(?:resets?|retry|again) (?:after|in) ((?:{_PART},? ?(?:and )?)+)", re.I)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_JUST_PASSED = 15 * 60  # A time that has just passed means now, and not this time tomorrow.


def classify(error: str, status: object = None) -> Failure:
    """Pass only the error's own text, because a report may quote any of these words."""
    if status == 401:
        return "auth"
    if status in (402, 429) or _QUOTA.search(error[:2000]):
        return "quota"
    return "auth" if _AUTH.search(error[:2000]) else "error"


def with_status(error: str, status: object) -> str:
    """Adds an HTTP status to an error's text, where it decides whether the run is tried again."""
    return f"{error} (HTTP {status})" if status and f"HTTP {status}" not in error else error


def reset_time(error: str, now: float, local: tzinfo) -> float | None:
    """Epoch seconds, never before `now`. None if the text gives no time."""
    error = " ".join(error.split())
    with suppress(ValueError):  # There is no such date or time.
        if found := _EPOCH.search(error):
            return max(now, float(found[1]))
        if found := _DATE.search(error):
            named = datetime.strptime(" ".join(found.groups()), "%b %d %Y %I:%M %p")
            return max(now, named.replace(tzinfo=local).timestamp())
        if found := _CLOCK.search(error):
            clock = datetime.strptime(found[1], "%I:%M %p").time()
            today = datetime.combine(datetime.fromtimestamp(now, local).date(), clock, local)
            gone = today.timestamp() < now - _JUST_PASSED
            return max(now, (today + timedelta(days=gone)).timestamp())
    if found := _SPAN.search(error):
        parts = re.findall(_PART, found[1].lower())
        return now + sum(float(number) * _SECONDS[unit] for number, unit in parts)
    return None
