"""A thread's states and the moves between them, as one table.

`working` means that someone is on it, and `blocked` that the owner is wanted. When the work stops
the thread falls back to its resting state, so it never goes on looking busy.
"""

from typing import Literal

from cruxd.protocol.threads.routes import State

Move = Literal["accept", "need", "answer", "rest", "route", "done", "drop", "reopen"]
CLOSED: tuple[State, ...] = ("done", "dropped")

# "rest" is the resting state. "on" is `working` while a run is open and no need is, else "rest".
_STATES: tuple[State, ...] = ("idle", "acknowledged", "working", "blocked", "done", "dropped")
# fmt: off
_TABLE: dict[Move, tuple[State | Literal["rest", "on"] | None, ...]] = {
    # from:    idle       acknowledged  working    blocked    done       dropped
    "accept": ("working", "working",    "working", "working", None,      None),
    "need":   ("blocked", "blocked",    "blocked", "blocked", None,      None),
    "answer": ("on",      "on",         "working", "on",      None,      None),
    "rest":   ("rest",    "rest",       "rest",    "rest",    "done",    "dropped"),
    "route":  ("rest",    "rest",       "on",      "blocked", "done",    "dropped"),
    "done":   ("done",    "done",       "done",    "done",    "done",    "done"),
    "drop":   ("dropped", "dropped",    "dropped", "dropped", "dropped", "dropped"),
    "reopen": (None,      None,         None,      None,      "rest",    "rest"),
}
# fmt: on


def after(state: State, move: Move, *, needs: bool, filed: bool, run: bool) -> State | None:
    """The next state, or None if the move is refused."""
    target = _TABLE[move][_STATES.index(state)]
    if target == "on" and run and not needs:
        return "working"
    if target == "on" or target == "rest":
        return "blocked" if needs else "acknowledged" if filed else "idle"
    return target
