"""Opens a sandbox's listeners, and serves each connection to them in a thread."""

import ctypes
import fcntl
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cruxd.system.linux.processes import pidfd_of
from cruxd.system.sandbox.warden import door
from cruxd.system.sandbox.warden.login import SharedLogin
from cruxd.system.sandbox.warden.orders import PROXY_PORT, Orders
from cruxd.system.sandbox.warden.proxy import Proxy

_NS_GET_USERNS, _IP_FREEBIND = 0xB701, 15
_MOST_CONNECTIONS = 200  # for each listener. Further ones wait, which bounds the warden's memory.
_LIBC = ctypes.CDLL(None, use_errno=True)

Handler = Callable[[socket.socket], None]


class Services:
    def __init__(self, orders: Orders, init: int) -> None:
        self._init = pidfd_of(init)
        self._login = orders["login"] and SharedLogin(orders["login"])
        proxy = Proxy(orders, os.environ, self._login)
        handlers: dict[tuple[str, int], Handler] = {("127.0.0.1", PROXY_PORT): proxy.serve}
        for local in proxy.local_servers():
            assert local.port
            for address in ("127.0.0.1", "::1") if local.host == "localhost" else (local.host,):
                handlers.setdefault((address, local.port), partial(proxy.forward, local))
        listeners = _listen_inside(init, list(handlers))
        served = [(listener, handlers[listener.getsockname()[:2]]) for listener in listeners]
        if orders["door"]:
            served.append((door.listen(orders["door"]), partial(door.serve, orders["door"])))
        if (way := orders["door"]) and way["timeout"]:
            threading.Thread(target=door.see_to_deadline, args=(way,), daemon=True).start()
        for pair in served:
            threading.Thread(target=_accept, args=pair, daemon=True).start()

    def close(self) -> None:
        """Waits for the sandbox's last process to end, and then saves a login that it renewed."""
        select.select([self._init], [], [], 5)
        if self._login:
            self._login.finish()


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


def _listen_inside(init: int, addresses: list[tuple[str, int]]) -> list[socket.socket]:
    """A socket stays in the network that it was made in, so a child goes there to make them."""
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        try:
            _join_network(init)
            made = [listener for address in addresses if (listener := _listen(address))]
            socket.send_fds(theirs, [b"ok"], [listener.fileno() for listener in made])
        except OSError as error:
            theirs.send(str(error).encode())
        os._exit(0)
    theirs.close()
    with ours:
        said, fds, _, _ = socket.recv_fds(ours, 1000, len(addresses))
    os.waitpid(child, 0)
    if not fds:
        raise OSError(f"its network cannot be reached: {said.decode()}")
    return [socket.socket(fileno=fd) for fd in fds]


def _join_network(init: int) -> None:
    network = os.open(f"/proc/{init}/ns/net", os.O_RDONLY)
    # This fails for root, who made no user namespace and needs none.
    _LIBC.setns(fcntl.ioctl(network, _NS_GET_USERNS), 0)
    if _LIBC.setns(network, 0):
        raise OSError(error := ctypes.get_errno(), os.strerror(error))


def _listen(address: tuple[str, int]) -> socket.socket | None:
    """None for an IPv6 address on a machine that has no IPv6."""
    try:
        listener = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    except OSError:
        return None
    listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)  # The loopback may not be up yet.
    listener.bind(address)
    listener.listen(1024)
    return listener
