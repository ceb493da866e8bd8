"""Opens the sockets on which a warden listens, before its sandbox's command starts.

This is on the path of every start, so it uses `_socket`: `socket` takes 10 ms longer to import.
"""

import _socket
import ctypes
import fcntl
import os

_NS_GET_USERNS, _IP_FREEBIND, _PIDFD_OPEN = 0xB701, 15, 434
_LIBC = ctypes.CDLL(None, use_errno=True)


def inside(init: int, addresses: list[str]) -> list[int]:
    """A socket stays in the network that it was made in, so a child goes there to make them."""
    ours, theirs = _socket.socketpair()
    if not (child := os.fork()):
        try:
            _join_network(init)
            made = [listener for address in addresses if (listener := _listen(address))]
            fds = (ctypes.c_int * len(made))(*(listener.fileno() for listener in made))
            theirs.sendmsg([b"ok"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, bytes(fds))])
        except OSError as error:
            theirs.send(str(error).encode())
        os._exit(0)
    theirs.close()
    said, passed, _, _ = ours.recvmsg(1000, 4096, _socket.MSG_CMSG_CLOEXEC)
    os.waitpid(child, 0)
    if not passed:
        raise OSError(f"its network cannot be reached: {said.decode()}")
    return list(memoryview(passed[0][2]).cast("i"))


def at_path(path: str) -> int:
    """The path goes by way of its folder's descriptor, as an address holds only 108 bytes."""
    folder, listener = os.open(os.path.dirname(path), os.O_PATH), _socket.socket(_socket.AF_UNIX)
    listener.bind(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
    listener.listen(128)
    os.close(folder)
    return listener.detach()


def for_exit_of(pid: int) -> int:
    """A descriptor that becomes readable once the process has ended."""
    return _checked(_LIBC.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(error := ctypes.get_errno(), os.strerror(error))
    return result


def _join_network(init: int) -> None:
    network = os.open(f"/proc/{init}/ns/net", os.O_RDONLY)
    # This fails if the sandbox has no user namespace of its own, and then it is not needed.
    _LIBC.setns(fcntl.ioctl(network, _NS_GET_USERNS), 0)
    _checked(_LIBC.setns(network, 0))


def _listen(address: str) -> _socket.socket | None:
    """None for an IPv6 address on a machine that has no IPv6."""
    host, _, port = address.rpartition(":")
    try:
        listener = _socket.socket(_socket.AF_INET6 if ":" in host else _socket.AF_INET)
    except OSError:
        return None
    listener.setsockopt(_socket.IPPROTO_IP, _IP_FREEBIND, 1)  # The loopback may not be up yet.
    # Connections inherit this. Without it, a piece of a streamed reply can wait 40 ms for an ACK.
    listener.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    listener.bind((host.encode(), int(port)))
    listener.listen(1024)
    return listener
