"""One request from a signed-in browser: what a view or a form has to work with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from aiohttp import web

from cruxd.protocol.base import Operation, Replying, parse
from cruxd.server.hub import Caller, Hub
from cruxd.server.web.rendering.html_cache import HtmlCache
from cruxd.server.web.sessions import Secret

R = TypeVar("R")


@dataclass(frozen=True)
class Visit:
    request: web.Request
    hub: Hub
    caller: Caller
    secret: Secret = field(repr=False)
    syntax: HtmlCache

    async def ask(self, operation: type[Replying[R]], /, **fields: object) -> R:
        """Carries out an operation as this visitor, with its fields checked as the API would."""
        assert issubclass(operation, Operation)
        op: Replying[R] = parse(operation, fields)
        return await self.hub.perform(self.caller, op)

    def given(self, *names: str) -> dict[str, str]:
        """The values that the request's path or query gives for these names."""
        values = {**self.request.query, **self.request.match_info}
        return {name: values[name].strip() for name in names if values.get(name, "").strip()}


@dataclass(frozen=True)
class Page:
    """What a view returns: the name of a template, and the values to fill it with."""

    template: str
    values: Mapping[str, object]
    markdown: Iterable[str] = ()  # the texts that the template will render
