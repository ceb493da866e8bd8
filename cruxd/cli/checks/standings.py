"""Brings standings up to date before a command shows them, and puts them into words."""

from collections.abc import Iterable

from cruxd.cli.common import api, output
from cruxd.protocol.checks import routes
from cruxd.protocol.checks.routes import STANDING_WORDS, Checks
from cruxd.system.text import some_of


def refresh(project: str | None, *, wait: float = 5, retest: bool = False) -> None:
    """Has the hosts look at git now, since the user may have committed or merged a moment ago."""
    if not api.ask(routes.REFRESH, project=project, retest=retest, **api.errand(wait))["fresh"]:
        output.say("Warning: a host did not answer, so its branches may have moved since.")


def may_have_moved(found: Iterable[Checks | None]) -> bool:
    return any(checks and checks["settled"] and checks["standing"] != "dropped" for checks in found)


def word(checks: Checks | None) -> str | None:
    """The standing in a word or two, for a table."""
    if not (checks and checks["standing"]):
        return None
    clashes = some_of((f"#{item}" for item in checks["clashes"]), 3)
    return STANDING_WORDS[checks["standing"]] + (f", conflicts with {clashes}" if clashes else "")


def lines(checks: Checks) -> list[str]:
    """The standing with its cause, and whatever else the owner should know before merging."""
    if not checks["standing"]:
        return []
    found = [f"{STANDING_WORDS[checks['standing']].capitalize()}. {checks['summary']}"]
    if checks["clashes"]:
        others = some_of(f"#{item}" for item in checks["clashes"])
        found.append(
            f"It conflicts with {others}: whichever is merged later goes back to its worker."
        )
    if checks["guarded"] and checks["standing"] not in ("merged", "dropped"):
        found.append(f"It changes tests or CI: {some_of(checks['guarded'], 5)}.")
    return found
