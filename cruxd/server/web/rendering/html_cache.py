"""The HTML of the texts on a page, remembered from one view to the next.

Parsing can take seconds on a long or hostile text. A thread that did it would take that time from
the event loop that supervises workers, so a short-lived process parses, under a limit on its CPU.

A native Markdown parser does not make that process needless. comrak 0.0.16 is far quicker on most
texts, but it holds the GIL, takes 800 MB for 100 KB of e-mail addresses, and aborts the whole
process when a wide table exhausts its memory.
"""

import json
import sys
from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from threading import Event
from typing import Literal

import anyio
import structlog

from cruxd.system import children
from cruxd.system.blocking import in_own_thread
from cruxd.system.linux import disk

log = structlog.get_logger()

_REMEMBERED = 4_000_000  # characters
_PATIENCE = 60  # seconds; the limit on CPU would never end a renderer that is stuck


class HtmlCache:
    def __init__(self, renderer: Literal["commonmark", "syntax"]) -> None:
        self._command = (sys.executable, "-P", "-m", f"{__package__}.{renderer}")
        self._known: OrderedDict[str, str] = OrderedDict()
        self._size = 0
        self._turn = anyio.Lock()

    async def render(self, texts: Iterable[str]) -> dict[str, str]:
        """Maps each text to its HTML. A text with no HTML is to be shown as it was written."""
        wanted = set(texts) - {""}
        if not wanted <= self._known.keys():
            async with self._turn:
                await self._parse(sorted(wanted - self._known.keys(), key=len))
        found = {text: self._known[text] for text in wanted if text in self._known}
        for text in found:
            self._known.move_to_end(text)
        while self._size > _REMEMBERED:
            self._size -= sum(map(len, self._known.popitem(last=False)))
        return found

    async def _parse(self, texts: list[str]) -> None:
        if not texts:  # another view had them rendered meanwhile
            return
        called_off = Event()
        try:
            done = await in_own_thread(partial(self._run, texts, called_off))
        except children.Overdue as overdue:
            log.warning("rendering_failed", error=str(overdue))
            return
        finally:
            called_off.set()  # If the browser has hung up, this ends the renderer.
        if done.status:
            log.warning("rendering_failed", exit_code=done.status)
            return
        for text, html in zip(texts, json.loads(done.stdout), strict=False):
            self._known[text] = html or ""
            self._size += len(text) + len(html or "")

    def _run(self, texts: list[str], called_off: Event) -> children.Finished:
        children.CALLED_OFF.set(called_off)
        command = children.Command(self._command, "/", children.inherited())
        # The texts go in memory and not in a file, so that a page is still shown on a full disk.
        with disk.in_memory(json.dumps(texts).encode()) as stdin:
            return children.run(command, timeout=_PATIENCE, stdin=stdin)
