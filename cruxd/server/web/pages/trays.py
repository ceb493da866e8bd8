"""Decides where a thread goes on the home page, and the one word that a list says of it."""

from typing import Literal

from cruxd.protocol.checks.routes import WorkStanding
from cruxd.protocol.web.routes import InboxRow
from cruxd.server.threads.states import CLOSED

Tray = Literal["blocked", "ready", "attempts", "failing", "died", "reported", "elsewhere"]
_NOT_READY = ("failing", "conflict", "unchecked")


def standing_of(row: InboxRow) -> WorkStanding | None:
    return row["checks"]["standing"] if row["checks"] else None


def tray_of(row: InboxRow) -> Tray | None:
    """None if the thread has been dealt with, or is shown by its need or its open run."""
    standing = standing_of(row)
    if row["state"] in (*CLOSED, "blocked") or row["open_run"] or not row["ending"]:
        return None
    if standing in ("checking", "working"):
        return "elsewhere"
    if row["siblings"] and standing != "merged":
        return "attempts"
    if row["ending"] == "died":
        return "died"
    if standing == "merged":
        return None
    if standing == "ready":
        return "ready"
    if row["ending"] != "cancelled" and (row["blocked_hosts"] or row["denied"]):
        return "blocked"
    if standing in _NOT_READY or (row["dirty"] and standing):
        return "failing"
    return None if row["ending"] == "cancelled" else "reported"


def mark_of(row: InboxRow, run_state: str | None) -> str:
    """The most telling word: a run's state before "working", and a standing before "reported"."""
    standing = standing_of(row)
    if row["state"] in CLOSED:
        return "merged" if standing == "merged" else row["state"]
    if row["state"] == "blocked":
        return "blocked"
    if row["open_run"]:
        return run_state or "working"
    if row["ending"] == "died" or not standing:
        return row["state"] if row["state"] == "working" else row["ending"] or row["state"]
    return standing


def line_of(row: InboxRow, status: str | None) -> str:
    """What a list says under a title, with the cause of any trouble first."""
    if row["state"] in (*CLOSED, "blocked") or row["open_run"]:
        return "" if status in (None, row["state"], "running", "queued") else status or ""
    if row["checks"] and row["ending"] != "died" and standing_of(row) in _NOT_READY:
        return row["checks"]["summary"]
    # The status line that a run's ending leaves says nothing that the ending does not.
    return status if status and not status.startswith("worker") else row["line"]


def warnings_of(row: InboxRow) -> list[str]:
    checks = row["checks"]
    clashes = checks["clashes"] if checks else []
    blocked = len(row["denied"]) + len(row["blocked_hosts"])
    warnings = (
        row["dirty"] and "uncommitted work",
        blocked and f"{blocked} blocked",
        clashes and "conflicts with " + ", ".join(f"#{item}" for item in clashes),
        checks and checks["standing"] == "ready" and checks["tests"] == "none" and "no tests",
    )
    return [warning for warning in warnings if isinstance(warning, str)]
