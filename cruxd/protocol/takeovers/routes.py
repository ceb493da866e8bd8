"""The route of this feature, and the shape of its reply. The command line imports these."""

from typing import TypedDict

from cruxd.protocol.wire import Route


class Conversation(TypedDict):
    """A thread's conversation, and where it is. `run` is the last run that took part in it."""

    run: str
    project: str
    cli: str
    session_id: str
    workdir: str
    worktree: bool
    base: str | None


class TakenOver(TypedDict):
    """A thread that is held. `conversation` is null until its run has stopped."""

    item: int
    conversation: Conversation | None


TAKE_OVER = Route[TakenOver]("POST /api/items/{item}/takeover")
