"""Turns a review's comments on lines into one message for the worker."""

from pydantic import Field, TypeAdapter, ValidationError

from cruxd.protocol.base import Value
from cruxd.server.web.pages.forms import unreadable
from cruxd.system.errors import Refusal


class Comment(Value):
    """A comment on a line of the commit `head` or, with no line, on a whole file."""

    head: str = Field(pattern=r"^[0-9a-f]{7,64}$")
    path: str
    line: int | None
    removed: bool
    code: str
    text: str


def message(head: str, text: str, encoded: str) -> str:
    """One message for the worker, from the reviewer's own words and their comments on lines."""
    try:
        comments = TypeAdapter(list[Comment]).validate_json(encoded or "[]")
    except ValidationError:
        raise unreadable("comments") from None
    if not (comments or text.strip()):
        raise Refusal("Say what should change, or tap a line to comment on it.", "invalid")
    parts = [f"Changes requested on {head[:12]}.", text.strip()]
    for comment in sorted(comments, key=lambda comment: (comment.path, comment.line or 0)):
        place = f"`{comment.path}`" + f", line {comment.line}" * bool(comment.line)
        place += " of the old version" * comment.removed
        place += f", as it was in {comment.head[:12]}" * (comment.head != head)
        parts += [f"In {place}:", comment.code.strip() and f"    {comment.code}", comment.text]
    return "\n\n".join(filter(None, parts))
