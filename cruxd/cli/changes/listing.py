"""Fetches the board, and lays its changes out as a table."""

from collections.abc import Sequence

from cruxd.cli.common import api, arguments, output
from cruxd.cli.threads.named_projects import warn_if_unknown
from cruxd.protocol.changes import routes

MARKS = {"passed": "✓", "failed": "✗", "pending": "·"}


def board_of(only: Sequence[str]) -> routes.Board:
    """The boards of the named projects as one, or the board of all projects."""
    for slug in only:
        warn_if_unknown(slug)
    boards = [api.ask(routes.SWARM_STATUS, project=slug) for slug in arguments.each_or_all(only)]
    for board in boards[1:]:
        boards[0]["changes"] += board["changes"]
        boards[0]["claims"] += board["claims"]
        boards[0]["roster"] += board["roster"]
        boards[0]["decisions"] += board["decisions"]
        boards[0]["grants"] += board["grants"]
    return boards[0]


def change_table(board: routes.Board) -> str:
    cells = [
        (
            *(c["slug"], f"#{c['item']}", c["agent"] or (None if c["ready"] else "(not ready)")),
            "".join(MARKS[gate["state"]] for gate in c["gates"]),
            c["gate"],
            _waits_on(c, board),
            c["next"],
        )
        for c in board["changes"]
    ]
    header = ("CHANGE", "THREAD", "AGENT", "GATES", "AT", "WAITS ON", "STATE")
    return output.table(header, cells, "No open changes. `cruxd change add` starts one.")


def _waits_on(change: routes.ChangeReply, board: routes.Board) -> str:
    if change["blocked"] or change["run"] or not change["ready"]:
        return "its run" if change["run"] and not change["blocked"] else "you"
    if change["waits_on"] == "author" and not change["agent"]:
        return "a claim"
    mover = change["waits_on"] or "lead"
    granted = any(grant["project"] == change["project"] for grant in board["grants"])
    return "you" if mover in ("lead", "reviewer") and not granted else mover
