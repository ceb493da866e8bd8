"""Serves each connection to a warden's listeners in a thread."""

import json
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cruxd.system.sandbox import guards
from cruxd.system.sandbox.destinations import Destination
from cruxd.system.sandbox.warden import door, filters
from cruxd.system.sandbox.warden.login import SharedLogin
from cruxd.system.sandbox.warden.orders import FILTER_PORT, PROXY_PORT, Orders
from cruxd.system.sandbox.warden.proxy import Proxy

_MOST_CONNECTIONS = 200  # for each listener. Further ones wait, which bounds the warden's memory.

Handler = Callable[[socket.socket], None]


def start(text: str, fds: list[int], at_the_end: list[Callable[[], None]]) -> None:
    """`text` is the orders. What must be done once the sandbox has ended is added to the list."""
    orders: Orders = json.loads(text)
    login = SharedLogin(orders["login"]) if orders["login"] else None
    at_the_end += [login.finish] if login else []
    proxy = Proxy(orders, os.environ, login)
    if (way := orders["door"]) and way["timeout"]:
        threading.Thread(target=door.see_to_deadline, args=(way,), daemon=True).start()
    if watch := orders["watch"]:
        threading.Thread(target=guards.keep_watch, kwargs=dict(watch), daemon=True).start()
    for listener in (socket.socket(fileno=fd) for fd in fds):
        handler: Handler = proxy.serve
        if listener.family == socket.AF_UNIX:
            assert orders["door"]
            handler = partial(door.serve, orders["door"])
        elif (address := listener.getsockname()[:2]) == ("127.0.0.1", FILTER_PORT):
            handler = partial(filters.serve, orders["filters"])
        elif address != ("127.0.0.1", PROXY_PORT):
            handler = partial(proxy.forward, Destination(*address))
        threading.Thread(target=_accept, args=(listener, handler), daemon=True).start()


def _accept(listener: socket.socket, handler: Handler) -> None:
    places = threading.Semaphore(_MOST_CONNECTIONS)

    def serve(client: socket.socket) -> None:
        try:
            with client, suppress(OSError):
                handler(client)
        finally:
            places.release()

    while places.acquire():
        try:
            threading.Thread(target=serve, args=listener.accept()[:1], daemon=True).start()
        except (OSError, RuntimeError):  # Descriptors or threads have run out for now.
            places.release()
            select.select([], [], [], 0.1)
