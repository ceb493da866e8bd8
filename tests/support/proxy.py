"""A loopback TCP proxy that balances over servers, and fails in the ways that networks do."""

import random
import select
import socket
import threading
from contextlib import suppress

_BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 3\r\nConnection: close\r\n\r\n502"


def reserved_port():
    """A socket that keeps a port for a server across its restarts. It never listens itself."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Proxy:
    """`fault` applies to the requests that hold the bytes `only`, or to all traffic.

    down      hangs up
    slow      holds a request until the fault is lifted, then lets it through
    502       answers for the server
    no reply  lets the server act, and hangs up in place of its reply
    """

    def __init__(self, *ports):
        self._ports = ports
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._changed = threading.Condition()
        self._fault, self._only = None, b""
        self.spoiled = 0
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def fail(self, fault, only=b""):
        with self._changed:
            self._fault, self._only = fault, only
            self._changed.notify_all()

    def mend(self):
        self.fail(None)

    def close(self):
        self.fail("down")
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            for port in random.sample(self._ports, len(self._ports)):
                with socket.socket() as server:
                    if server.connect_ex(("127.0.0.1", port)) == 0:
                        return self._relay(client, server)

    def _relay(self, client, server):
        fault = None
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            [source, *_] = select.select([client, server], [], [])[0]
            if not (data := source.recv(1 << 16)):
                return
            with self._changed:
                if self._fault and self._only in data and (source is client or not self._only):
                    fault = self._fault
                    self.spoiled += 1
                if fault == "slow":
                    self._changed.wait_for(lambda: self._fault != "slow")
                    fault = None
            if fault == "502":
                client.sendall(_BAD_GATEWAY)
            if fault in ("down", "502") or (fault == "no reply" and source is server):
                return
            (server if source is client else client).sendall(data)
