"""Which of the things that a run was denied can be granted just as they are.

A worker chooses the text of its own denied calls. So that text must not be able to grant more than
it seems to, by a wildcard or by closing its rule and opening another.
"""

import re
from collections.abc import Iterable

from cruxd.system.sandbox import destinations

_RULE = r"[A-Za-z][\w-]{0,200}(\([^()\x00-\x1f]{1,1000}\))?"


def tool(rule: str) -> str:
    """A rule as in `worker.allow`. Raises ValueError if it is not exactly one."""
    if not re.fullmatch(_RULE, rule):
        raise ValueError(f"{rule[:80]!r} is not a tool. Write it like WebSearch or mcp__github")
    return rule


def tools_for(denied: Iterable[str]) -> tuple[str, ...]:
    return tuple(call for call in denied if re.fullmatch(_RULE, call) and not {*"*…"} & {*call})


def hosts_for(blocked: Iterable[str]) -> tuple[str, ...]:
    """An address that is neither loopback nor a server's, such as a cloud's metadata, is left."""
    return tuple(filter(_is_ordinary, blocked))


def _is_ordinary(host: str) -> bool:
    try:
        address = destinations.literal(destinations.parse(destinations.rule(host)).host)
    except ValueError:
        return False
    if address:
        return address.is_loopback or destinations.admits("private", address)
    return "*" not in host
