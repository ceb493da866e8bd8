"""A submitted form, and how it carries out an operation exactly once."""

from dataclasses import dataclass
from typing import TypedDict
from urllib.parse import parse_qsl

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from cruxd.protocol.base import Operation, Replying, parse
from cruxd.server.hub import Proviso, fingerprint
from cruxd.server.web.pages.visit import R, Visit
from cruxd.system.errors import Refusal

# What the reader chose or wrote. The other fields are the page's, and may change when it updates.
_CHOSEN = ("do", "text", "project", "attach", "comments", "name", "time", "days")
_FILES = TypeAdapter(list[dict[str, str | int]], config={"defer_build": True})


class Sequel(TypedDict, total=False):
    """What the browser does after a form: the words that it shows, and where it goes."""

    said: str
    location: str


def unreadable(what: str) -> Refusal:
    return Refusal(f"The {what} could not be read. Reload the page.", "invalid")


async def read(request: web.Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await request.read()).decode(), max_num_fields=200))
    except ValueError:
        raise unreadable("form") from None


@dataclass(frozen=True)
class Form:
    visit: Visit
    fields: dict[str, str]
    provided: Proviso | None = None

    def __getitem__(self, name: str) -> str:
        """A field that the page always sends, such as the need, run or commit that it showed."""
        if name not in self.fields:
            raise Refusal(f"The form has no {name}. Reload the page.", "invalid")
        return self.fields[name]

    @property
    def item(self) -> str | None:
        return self.visit.request.match_info.get("item")

    @property
    def text(self) -> str:
        return self.fields.get("text", "")

    @property
    def note(self) -> str | None:
        return self.text if self.text.strip() else None

    @property
    def attachments(self) -> list[str]:
        """The ids of the files that the browser has uploaded for this form."""
        try:
            files = _FILES.validate_json(self.fields.get("attach") or "[]")
        except ValidationError:
            raise unreadable("attachments") from None
        return [str(file.get("id")) for file in files]

    @property
    def key(self) -> str:
        """A form that is sent again is a repeat only if the reader has not changed it."""
        chosen = [self.fields.get(name) for name in _CHOSEN]
        return fingerprint(repr([self["key"], self.item, *chosen]))[:32]

    async def perform(self, operation: type[Replying[R]], /, **fields: object) -> R:
        assert issubclass(operation, Operation)
        op: Replying[R] = parse(operation, fields)
        return await self.visit.hub.perform(
            self.visit.caller, op, key=self.key, provided=self.provided
        )
