"""Which requests the page takes, and what it lets a browser do with its replies."""

import re

from cruxd.system.errors import Refusal

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; manifest-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a form's Origin is "null"
    "X-Content-Type-Options": "nosniff",
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _name(address: str) -> str:
    """The host name in an address, without any scheme or port."""
    return re.sub(r"^https?://|(:\d+)?/?$", "", address.lower()).strip("[]")


def check_host(host: str, own_address: str, public_url: str | None) -> None:
    """Refuses a name that is not ours: a stranger's site may point its DNS at this machine."""
    if _name(host) not in (*_LOOPBACK, own_address, public_url and _name(public_url)):
        raise Refusal(
            "The page is not served under this name.\n"
            "If the name is yours, set `server.public_url` to it in the server's config.toml.",
            "forbidden",
        )


def check_origin(origin: str | None, host: str, public_url: str | None) -> None:
    """Refuses a write from another site. SameSite would trust every port of localhost."""
    public = public_url and re.sub(r"(:443|:80)?/?$", "", public_url.lower())
    # A request to the public name must also come from the public scheme and port.
    direct = not public or _name(host) in _LOOPBACK or _name(host) != _name(public)
    if not origin or origin not in (public, direct and f"http://{host}"):
        raise Refusal(
            "This request did not come from the page, so nothing was done.\n"
            "Behind a proxy, `server.public_url` must be the address that the browser shows.",
            "forbidden",
        )
