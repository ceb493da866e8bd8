"""The main loop of a renderer that `html_cache` runs as a process of its own.

It reads a JSON list of texts, and prints a list of their HTML, with null for a text that is better
shown as it was written. That list stops short if the batch has taken too long.
"""

import json
import signal
import sys
import time
from collections.abc import Callable

_SECONDS = 3  # of CPU for one text. A batch that has used this much begins no further text.

Renderer = Callable[[str], str | None]


def _give_up(*_: object) -> None:
    raise TimeoutError


def _in_time(render: Renderer, text: str) -> str | None:
    try:
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)
        try:
            return render(text)
        finally:  # This is within the outer `try`, as the timer may fire just before it is stopped.
            signal.setitimer(signal.ITIMER_PROF, 0)
    except (TimeoutError, RecursionError):
        return None


def serve(render: Renderer) -> None:
    signal.signal(signal.SIGPROF, _give_up)
    texts = json.load(sys.stdin)
    rendered = [_in_time(render, text) for text in texts if time.process_time() < _SECONDS]
    json.dump(rendered, sys.stdout)
