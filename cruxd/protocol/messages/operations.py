"""Saying something to a thread, and the files that go with it."""

import base64
from typing import Annotated

from pydantic import AfterValidator, Field

from cruxd.protocol.base import LEADS, Id, Number, Operation, Signed, Text
from cruxd.protocol.messages import routes
from cruxd.system.text import clean

Attach = Annotated[
    tuple[Id, ...],
    Field(max_length=routes.MOST_ATTACHMENTS, description="The ids of uploaded files."),
]


def _file_name(name: str) -> str:
    """A host saves the file under this name, and prints it on one line of a brief."""
    name = " ".join(clean(name).split())
    if name in ("", ".", "..") or "/" in name or len(name.encode()) > 255:
        raise ValueError("must be the name of a file, with no folder and at most 255 bytes")
    return name


def _base64(data: str) -> str:
    try:
        size = len(base64.b64decode(data, validate=True))
    except ValueError:
        raise ValueError("is not base64") from None
    if size > routes.ATTACHMENT_LIMIT:
        raise ValueError(f"is over the limit of {routes.ATTACHMENT_LIMIT >> 20} MB for a file")
    return data


FileName = Annotated[str, AfterValidator(_file_name)]


class Say(Signed):
    """Tell a thread's worker something, whatever state the thread is in.

    The text answers the thread's one open need. Failing that, it reaches a running worker at its
    next tool call, joins a queued run's brief, or resumes a thread that is at rest.
    """

    route, roles, tool = routes.SAY, LEADS, "say"
    item: Number
    text: Text
    now: bool = Field(default=False, description="Stop a running turn, and resume with the text.")
    attach: Attach = ()
    reopen: bool = False
    need: Number | None = Field(
        default=None,
        description="Refuse unless this is the need that the text would answer; 0 means none.",
    )


class Upload(Operation):
    """Store a file of up to 8 MB. It is deleted after a day, unless a request attaches it."""

    route, roles = routes.UPLOAD, LEADS
    name: FileName
    data: Annotated[str, AfterValidator(_base64), Field(description="Its bytes, in base64.")]


class Download(Operation):
    """Read an attachment."""

    route = routes.DOWNLOAD
    attachment: Id
