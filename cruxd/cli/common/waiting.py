"""The one loop in which a command waits for the server, by asking again after each long poll."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from cruxd.cli.common import api, output
from cruxd.protocol.wire import Route
from cruxd.system.errors import Unreachable

R = TypeVar("R")


def replies(
    route: Route[R],
    fields: Callable[[], Mapping[str, object]],
    *,
    give_up: Callable[[], bool] | None = None,
) -> Iterator[R]:
    """Asks for as long as the caller goes on reading. `fields` is called before each request.

    When the server cannot be reached, `give_up` says whether to raise that. By default the loop
    gives up only on a server that it has never reached, and so it outlasts a restart.
    """
    reached = warned = False
    while True:
        try:
            reply = api.ask(route, **fields())
        except Unreachable as trouble:
            if give_up() if give_up else not reached:
                raise
            if not warned:
                output.say(f"{trouble} Still trying.")
            warned = True
            time.sleep(0.5)
        else:
            reached, warned = True, False
            yield reply


def until(route: Route[R], done: Callable[[R], object], label: str, /, **fields: object) -> R:
    """Repeats one request, under a spinner, until its reply is `done`. Give it a `wait` field."""
    with output.waiting(label):
        return next(filter(done, replies(route, lambda: fields)))
