"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal

from cruxd.protocol.threads.routes import AttachedFile, ThreadSummary
from cruxd.protocol.wire import Route

ATTACHMENT_LIMIT = 8 << 20  # bytes in one file
MOST_ATTACHMENTS = 20  # on one message or task

Delivery = Literal[
    "running",
    "after_turn",
    "interrupting",
    "queued",
    "answered",
    "acknowledged",
    "resumed",
    "started",
    "waiting",
]


class Said(ThreadSummary):
    """The thread, the id of the message, and the run that will hear it, if there is one yet.

    `delivery` is `running` (at the worker's next tool call), `after_turn` (its agent CLI has no
    hook), `interrupting` (its turn is being stopped), `queued` (in a queued run's brief),
    `answered`, `acknowledged` (a secret need was closed, and the text thrown away), `resumed`,
    `started` (a new conversation) or `waiting` (for the thread's next run).
    """

    message: int
    delivery: Delivery
    run: str | None


class FileContent(AttachedFile):
    """An attachment with its bytes, in base64."""

    data: str


SAY = Route[Said]("POST /api/items/{item}/messages")
UPLOAD = Route[AttachedFile]("POST /api/attachments")
DOWNLOAD = Route[FileContent]("GET /api/attachments/{attachment}")
