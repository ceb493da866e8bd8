"""Lengths of time: as people type them, such as `1h30m`, and what is left of one."""

import re

_UNITS = {
    name: seconds
    for names, seconds in {
        "ms": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
    }.items()
    for name in names.split()
}
_PART = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_duration(value: object) -> float:
    """Seconds. A bare number other than 0 is refused, as it could mean seconds or minutes."""
    text = str(value).strip().lower()[:100]
    if text == "0":
        return 0.0
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f'{text!r} is not a length of time with a unit, such as "90s" or "1h30m"')
    return sum(float(amount) * _UNITS[unit] for amount, unit in parts)


def what_is_left(patience: float, waited: float) -> float:
    """How long to go on with a wait that another process began, so that no restart resets it.

    It is never so short that quick work would fail, nor longer because the clock was set back.
    """
    return min(max(patience - waited, 0.5), patience)
