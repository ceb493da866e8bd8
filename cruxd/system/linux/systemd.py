"""What a service needs of systemd: readiness, the journal, and scopes for its children."""

import os
import socket
import struct
from collections.abc import Mapping, Sequence

# What systemd tells a service about itself. Its children must not take these for their own.
OWN_VARIABLES = (
    *("NOTIFY_SOCKET", "WATCHDOG_", "INVOCATION_ID", "JOURNAL_STREAM", "LISTEN_FD", "LISTEN_PID"),
    *("SYSTEMD_EXEC_PID", "MANAGERPID", "MEMORY_PRESSURE_"),
)


def _send(address: str, data: bytes) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.sendto(data, "\0" + address[1:] if address.startswith("@") else address)


def is_service() -> bool:
    return "NOTIFY_SOCKET" in os.environ


def in_scope(unit: str, properties: Sequence[str], argv: Sequence[str]) -> list[str]:
    """The command that runs `argv` in a scope of its own, where it outlives the service."""
    scope = ["systemd-run", "--user", "--scope", "--quiet", "--collect", f"--unit={unit}"]
    return [*scope, *(f"--property={setting}" for setting in properties), "--", *argv]


def notify(state: str) -> None:
    if is_service():
        _send(os.environ["NOTIFY_SOCKET"], state.encode())


def watchdog_seconds() -> float | None:
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 1e6 if microseconds else None


def stderr_is_journal() -> bool:
    stat = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stat.st_dev}:{stat.st_ino}"


def journal(fields: Mapping[str, str]) -> None:
    """Every value goes with its length, so a newline in one cannot forge a field."""
    data = b""
    for name, value in fields.items():
        encoded = value[-8000:].encode(errors="replace")
        data += name.encode() + b"\n" + struct.pack("<Q", len(encoded)) + encoded + b"\n"
    _send("/run/systemd/journal/socket", data)
