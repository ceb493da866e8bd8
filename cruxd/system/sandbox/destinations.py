"""Decides where a sandbox may connect: first by the name that it asks for, then by the address."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Literal, NamedTuple

Address = IPv4Address | IPv6Address
# How far a name may lead. A wildcard reaches only the public internet. A name that the user wrote
# out may be a server on their own network. An address that they wrote out is whatever it is.
Reach = Literal["public", "private", "any"]

_NAME = r"[a-z0-9_][a-z0-9_-]{0,62}(?:\.[a-z0-9_][a-z0-9_-]{0,62}){0,20}"
_FORM = rf"(?:(\*|(?:\*\.)?{_NAME})\.?|\[([0-9a-f:.]{{2,45}})\])(?::([0-9]{{1,5}}))?"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_INTERNAL = (".localhost", ".local", ".internal", ".home.arpa")
# These clouds keep their metadata, and so their keys, outside the link-local range.
_METADATA = ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254")


class Destination(NamedTuple):
    """A host and a port. In a rule, the host may be a wildcard, and no port means any."""

    host: str
    port: int | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or bool((a := literal(self.host)) and a.is_loopback)

    def as_rule(self) -> str:
        """The entry of `worker.hosts` that would allow it."""
        usual = self.port in (80, 443) and not self.is_loopback
        return str(Destination(self.host) if usual else self)


def parse(text: str) -> Destination:
    """Reads `name`, `*.suffix`, `*` or an address, with a port if it has one."""
    found = re.fullmatch(_FORM, text.strip().lower())
    if not found or not 0 < int(found[3] or 1) < 65536 or (found[2] and not literal(found[2])):
        raise ValueError(
            f"{text[:80]!r} is not a host. "
            "Write it like example.org, *.example.org, localhost:5432 or *"
        )
    return Destination(found[1] or str(ip_address(found[2])), int(found[3]) if found[3] else None)


def rule(text: str) -> str:
    """An entry of `worker.hosts` in its plain form. Raises ValueError if it is none."""
    destination = parse(text)
    if destination.is_loopback and not destination.port:
        raise ValueError(f"{text!r} needs a port, as in localhost:5432")
    return str(destination)


def literal(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def reach(rules: Iterable[Destination], wanted: Destination) -> Reach | None:
    """How far the rules let a connection to this name go. None if they do not allow it at all."""
    hosts = [host for host, port in rules if port in (None, wanted.port)]
    if wanted.host in hosts or (wanted.host in _LOOPBACK and set(hosts) & set(_LOOPBACK)):
        return "any" if wanted.is_loopback or literal(wanted.host) else "private"
    if any(host[0] == "*" and wanted.host.endswith(host[1:]) for host in hosts):
        return "public"
    return None


def admits(allowed: Reach, address: Address) -> bool:
    """Whether a connection may go to an address that its name has resolved to."""
    if allowed == "any":
        return True
    if isinstance(address, IPv6Address):
        translated = address.packed.startswith(b"\x00\x64\xff\x9b")  # by NAT64
        inner = IPv4Address(address.packed[-4:]) if translated else address.ipv4_mapped
        address = inner or address.sixtofour or address
    special = address.is_loopback or address.is_link_local or address.is_unspecified
    if special or address.is_multicast or address.is_reserved or str(address) in _METADATA:
        return False
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return allowed == "private" or (address.is_global and not site_local)


def admits_unresolved(allowed: Reach, host: str) -> bool:
    """Whether an upstream proxy may be asked for a name that only it can resolve."""
    plausible = "." in host and host.rpartition(".")[2][0].isalpha()
    return allowed != "public" or (plausible and not host.endswith(_INTERNAL))


def bypasses(no_proxy: str, wanted: Destination) -> bool:
    """Whether a destination is reached directly, although there is an upstream proxy."""
    names = [name.lstrip("*.") for name in re.split(r"[\s,]+", no_proxy.lower()) if name]
    forms = (f".{wanted.host}", f".{wanted}")
    listed = any(not name or form.endswith(f".{name}") for name in names for form in forms)
    return listed or wanted.is_loopback


def mirrored(rules: Iterable[str]) -> list[str]:
    """The addresses that stand, inside a sandbox, for the allowed servers on the loopback."""
    local = [rule for rule in map(parse, rules) if rule.is_loopback]
    both = ("127.0.0.1", "::1")
    return [f"{a}:{port}" for host, port in local for a in (both if host in _LOOPBACK else [host])]
