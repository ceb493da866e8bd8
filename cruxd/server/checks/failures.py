"""Picks the lines that say what failed out of a test run's output, so that they can come first."""

import re

_MOST = 12
_FAILURE = re.compile(
    r"\b(FAIL(ED|URE)?|ERROR|ERR!|panic(ked)?|\w*(Error|Exception))\b|\berror(\[\w+\]| \w+)?:"
    r"|^\s*(E {2,}|not ok\b|[✗✕×●✖] )|\b[Aa]ssert(ion)? ?[Ff]ail"
    r"|\b[1-9]\d* (failed|failing|failures?)\b"
)
_PASS = re.compile(r"\bPASS(ED)?\b|\.\.\. ok$|^\s*(ok\b|[✓✔√] )")


def failures_in(output: str) -> list[str]:
    lines = (line[:300].rstrip() for line in output.splitlines())
    failing = (line for line in lines if _FAILURE.search(line) and not _PASS.search(line))
    return list(dict.fromkeys(failing))[:_MOST]


def failing_lines(output: str) -> str:
    """The end of the output stands in if no line looks like a failure."""
    return "\n".join(failures_in(output) or output.strip().splitlines()[-_MOST:])
