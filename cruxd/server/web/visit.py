"""One request from a signed-in browser: what a view or a form has to work with."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from cruxd.protocol.base import Operation, parse
from cruxd.server.hub import Caller, Hub


@dataclass(frozen=True)
class Visit:
    request: web.Request
    hub: Hub
    caller: Caller
    secret: str = field(repr=False)  # of its session

    async def ask(self, operation: type[Operation], /, **fields: Any) -> Any:
        return await self.hub.perform(self.caller, parse(operation, fields))

    def given(self, *names: str) -> dict[str, str]:
        """Those of the names that have a value in the address."""
        values = {**self.request.query, **self.request.match_info}
        return {name: values[name].strip() for name in names if values.get(name, "").strip()}


@dataclass(frozen=True)
class Page:
    template: str
    values: dict[str, Any]
    markdown: Iterable[str] = ()  # the texts that the template will render
