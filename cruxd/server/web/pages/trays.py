"""Decides where a thread goes on the home page, and the one word that a list says of it."""

from typing import Literal

from cruxd.protocol.checks.routes import WorkStanding
from cruxd.protocol.web.routes import InboxRow
from cruxd.server.threads.states import CLOSED

Tray = Literal["blocked", "ready", "attempts", "failing", "died", "reported", "elsewhere"]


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
    if standing in ("failing", "conflict", "unchecked") or (row["dirty"] and standing):
        return "failing"
    return None if row["ending"] == "cancelled" else "reported"


def mark_of(row: InboxRow, run_state: str | None) -> str:
    """A run that reported says less than its checks do, and "working" less than its run's state."""
    standing = standing_of(row)
    if row["state"] in CLOSED:
        return "merged" if standing == "merged" else row["state"]
    if row["state"] == "blocked" or row["open_run"]:
        return row["state"] if row["state"] == "blocked" else run_state or "working"
    if row["ending"] == "died" or not standing:
        return row["state"] if row["state"] == "working" else row["ending"] or row["state"]
    return standing


def line_of(row: InboxRow, status: str | None) -> str:
    """What a list says under a title, with the cause of any trouble first."""
    if row["state"] in (*CLOSED, "blocked") or row["open_run"]:
        return "" if status in (None, row["state"], "running", "queued") else status or ""
    if (
        row["checks"]
        and row["ending"] != "died"
        and standing_of(row) in ("failing", "conflict", "unchecked")
    ):
        return row["checks"]["summary"]
    # The status line that a run's ending leaves says nothing that the ending does not.
    return status if status and not status.startswith("worker") else row["line"]


def warnings_of(row: InboxRow) -> list[str]:
    clashes = row["checks"]["clashes"] if row["checks"] else []
    blocked = len(row["denied"]) + len(row["blocked_hosts"])
    warnings = (
        row["dirty"] and "uncommitted work",
        blocked and f"{blocked} blocked",
        clashes and "conflicts with " + ", ".join(f"#{item}" for item in clashes),
        standing_of(row) == "ready"
        and row["checks"]
        and row["checks"]["tests"] == "none"
        and "no tests",
    )
    return [warning for warning in warnings if isinstance(warning, str)]
