"""Tells claude's errors apart. Its exit status is the same for all of them."""

import re

from cruxd.contract.result import Failure, Result

_AUTH = re.compile(
    r"not logged in|/login|failed to authenticate|invalid api key|authentication_error"
    r"|oauth (session|token)|api error: 401",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"hit your [\w -]*limit|(usage|hour|weekly|daily|monthly|session) limit|rate.limit"
    r"|credit balance|out of (extra )?usage|api error: 429"
    r"|(?<!disk )\bquota\b|\bresets (at |on |in )?([a-z]{3} )?\d",
    re.IGNORECASE,
)
_WILL_NOT_START = re.compile(
    r"^(No conversation found|error: (unknown )?option|Error: (Invalid MCP|Session ID)"
    r"|--dangerously-skip-permissions cannot)",
    re.MULTILINE,
)
_CUT_OFF = re.compile(r"background tasks? (is |are )?still running", re.IGNORECASE)


def classify(error: str, subtype: str | None, status: int | None) -> Failure:
    """Pass only the error's own text, because a report may quote any of these words."""
    if (subtype or "").startswith(("error_max_turns", "error_max_budget")):
        return "limit"
    if status == 429 or _QUOTA.search(error[:2000]):
        return "quota"
    if status == 401 or _AUTH.search(error[:2000]):
        return "auth"
    return "error"


def refused_to_start(result: Result | None, stderr: str) -> bool:
    took_a_turn = result and (result.turns or result.report)
    return not took_a_turn and bool(_WILL_NOT_START.search(stderr))


def cut_a_task_off(stderr: str) -> bool:
    return bool(_CUT_OFF.search(stderr))
