"""Just enough HTTP/1.1 to pass one request on, and to copy bytes between two sockets."""

import re
import select
import socket
from collections.abc import Mapping
from typing import NamedTuple

_LONGEST_HEAD = 64 << 10
_CHUNK = 64 << 10
_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade")


class Malformed(OSError):
    """What was sent is not HTTP. The connection is closed without an answer."""


class Head(NamedTuple):
    """The first line of a request or a response, in its three parts, and then its headers."""

    first: list[str]
    headers: list[tuple[str, str]]

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key.lower() == name]


def _read_through(source: socket.socket, end: bytes) -> bytes:
    """Takes nothing past `end`, so that no buffer holds bytes that belong to a tunnel."""
    data = b""
    while not data.endswith(end):
        if len(data) > _LONGEST_HEAD or not (byte := source.recv(1)):
            raise Malformed
        data += byte
    return data


def read_head(source: socket.socket) -> Head:
    first, *lines = _read_through(source, b"\r\n\r\n").decode("latin-1").split("\r\n")[:-2]
    fields = [re.fullmatch(r"([\w!#$%&'*+.^`|~-]+):([^\r\n\0]*)", line) for line in lines]
    if not (all(fields) and first.isprintable() and " " in first):
        raise Malformed
    headers = [(field[1], field[2].strip(" \t")) for field in fields if field]
    return Head([*first.split(" ", 2), ""][:3], headers)


def head_bytes(first: str, headers: list[tuple[str, str]]) -> bytes:
    lines = [first, *(f"{name}: {value}" for name, value in headers), "", ""]
    return "\r\n".join(lines).encode("latin-1")


def answer(client: socket.socket, status: str, text: str, headers: Mapping[str, str]) -> None:
    """Answers a request that goes no further."""
    body = text.encode()
    fields = [*headers.items(), ("Content-Length", str(len(body))), ("Connection", "close")]
    client.sendall(head_bytes(f"HTTP/1.1 {status}", fields) + body)
    client.shutdown(socket.SHUT_WR)
    client.settimeout(2)
    while client.recv(_CHUNK):  # Closing with its body unread would reset the connection.
        pass


def pass_on(
    request: Head, target: str, own: Mapping[str, str], client: socket.socket, server: socket.socket
) -> None:
    """Sends one request with some headers replaced, and copies the response back.

    Nothing after its body is sent, so a second request cannot slip through unjudged.
    """
    codings, lengths = request.values("transfer-encoding"), request.values("content-length")
    framing = "|".join(codings + lengths).lower()
    if not re.fullmatch("chunked" if codings else r"[0-9]{0,18}", framing):
        raise Malformed
    dropped = (*_HOP_BY_HOP, "expect", *map(str.lower, own))
    kept = [(name, value) for name, value in request.headers if name.lower() not in dropped]
    headers = [*own.items(), *kept, ("Connection", "close")]
    server.sendall(head_bytes(f"{request.first[0]} {target} HTTP/1.1", headers))
    if request.values("expect"):
        client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    if codings:
        _copy_chunks(client, server)
    else:
        _copy(client, server, int(framing or 0))
    _copy_response(server, client)


def _copy(source: socket.socket, sink: socket.socket, size: int) -> None:
    while size:
        if not (data := source.recv(min(size, _CHUNK))):
            raise Malformed
        sink.sendall(data)
        size -= len(data)


def _copy_chunks(source: socket.socket, sink: socket.socket) -> None:
    while found := re.match(rb"[0-9a-fA-F]{1,15}", _read_through(source, b"\r\n")):
        if not (size := int(found[0], 16)):
            return sink.sendall(b"0\r\n\r\n")
        sink.sendall(b"%x\r\n" % size)
        _copy(source, sink, size)
        _read_through(source, b"\r\n")
        sink.sendall(b"\r\n")
    raise Malformed


def _copy_response(server: socket.socket, client: socket.socket) -> None:
    """The client is told to close, whatever the server said, as its next request would be lost."""
    while (response := read_head(server)).first[1].startswith("1"):
        pass
    kept = [(name, value) for name, value in response.headers if name.lower() not in _HOP_BY_HOP]
    client.sendall(head_bytes(" ".join(response.first), [*kept, ("Connection", "close")]))
    while data := (source := _readable([server, client])[0]).recv(_CHUNK):
        if source is server:
            client.sendall(data)


def _readable(sockets: list[socket.socket]) -> list[socket.socket]:
    # A TLS socket may hold bytes that it has already taken from the kernel.
    if holding := [one for one in sockets if getattr(one, "pending", int)()]:
        return holding
    poller = select.poll()
    for one in sockets:
        poller.register(one, select.POLLIN)
    ready = {fd for fd, _ in poller.poll()}
    return [one for one in sockets if one.fileno() in ready]


def tunnel(client: socket.socket, server: socket.socket) -> None:
    """Copies bytes both ways until the server has finished."""
    sources = [client, server]
    while True:
        for source in _readable(sources):
            if data := source.recv(_CHUNK):
                (server if source is client else client).sendall(data)
            elif source is server:
                return
            else:
                sources.remove(client)
                socket.socket.shutdown(server, socket.SHUT_WR)
