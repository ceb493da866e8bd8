"""Rendered Markdown for the page, remembered from one view to the next.

Parsing takes seconds on a long or hostile text, and a thread would take them from the loop that
supervises workers. So a short-lived process does it, and the daemon never loads the parser.
"""

import json
import sys
from collections import OrderedDict
from collections.abc import Iterable

import anyio
import structlog

log = structlog.get_logger()

_REMEMBERED = 4_000_000  # characters
_COMMAND = (sys.executable, "-P", "-m", "cruxd.server.web.commonmark")


class Prose:
    def __init__(self) -> None:
        self._known: OrderedDict[str, str] = OrderedDict()
        self._size = 0
        self._turn = anyio.Lock()

    async def render(self, texts: Iterable[str]) -> dict[str, str]:
        """The HTML of each text. One that has none is to be shown as it was written."""
        wanted = set(texts) - {""}
        if not wanted <= self._known.keys():
            async with self._turn:
                await self._learn(sorted(wanted - self._known.keys(), key=len))
        found = {text: self._known[text] for text in wanted if text in self._known}
        for text in found:
            self._known.move_to_end(text)
        while self._size > _REMEMBERED:
            self._size -= sum(map(len, self._known.popitem(last=False)))
        return found

    async def _learn(self, texts: list[str]) -> None:
        if not texts:  # another view had them rendered meanwhile
            return
        done = await anyio.run_process(_COMMAND, input=json.dumps(texts).encode(), check=False)
        if done.returncode:
            log.warning("markdown_failed", exit_code=done.returncode)
            return
        for text, html in zip(texts, json.loads(done.stdout), strict=False):
            self._known[text] = html or ""
            self._size += len(text) + len(html or "")
