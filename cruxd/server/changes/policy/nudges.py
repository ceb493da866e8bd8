"""The nudge policy: three nudges on a doubling backoff, one escalation, and then silence.

It keeps no count of its own. The ledger's keys are the count, so a restart changes nothing.
"""

from collections.abc import Mapping

NUDGES = 3
ESCALATION = "escalation"
_RUNGS = (*(str(n) for n in range(1, NUDGES + 1)), ESCALATION)


def rung(stall: str, ledger: Mapping[str, float], now: float, tick: float) -> str | None:
    """What is due for a stall now: "1" to "3", the escalation, or nothing."""
    sent = [ledger[key] for step in _RUNGS if (key := f"{stall}/{step}") in ledger]
    if len(sent) == len(_RUNGS) or (sent and now < sent[-1] + tick * 2 ** len(sent)):
        return None
    return _RUNGS[len(sent)]


def escalated(stall: str, ledger: Mapping[str, float]) -> bool:
    return f"{stall}/{ESCALATION}" in ledger
