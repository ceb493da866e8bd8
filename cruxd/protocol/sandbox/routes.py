"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import TypedDict

from cruxd.protocol.wire import Route


class Allowed(TypedDict):
    """What was granted, and the run that goes on with the thread."""

    item: int
    project: str
    hosts: list[str]
    tools: list[str]
    always: bool
    run: str | None


ALLOW = Route[Allowed]("POST /api/items/{item}/allow")
