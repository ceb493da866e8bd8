"""`web`: a sign-in link for the page."""

import io
import sys
from urllib.parse import urlsplit

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.web import routes
from cruxd.protocol.wire import remote_url
from cruxd.system.errors import Refusal


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The port to serve on. By default, 7420."
)
@click.option("--off", is_flag=True, help="Stop serving the page.")
@click.option("--sign-out", is_flag=True, help="Sign every browser out.")
@arguments.as_json
def web(port: int | None, off: bool, sign_out: bool, as_json: bool) -> None:
    """Serve the page, and print a one-time sign-in link with its QR code.

    The page is served on loopback. That goes on across restarts, until you pass --off.
    """
    if arguments.in_run():
        raise Refusal("A run cannot sign in to the page, or change it. Only its owner can.")
    if port is not None and (off or sign_out):
        raise click.UsageError("--port goes with neither --off nor --sign-out.")
    if remote_url() and (off or port is not None):
        raise Refusal(
            f"The page is served by {remote_url()}, so there is no listener to change here.\n"
            "Set `server.listen` on that machine."
        )
    if off or sign_out:
        return _withdraw(off, sign_out, as_json)

    direct = remote_url() or _listen(port)
    public = (api.ask(routes.PAGE_ADDRESS)["public_url"] or "").rstrip("/")
    link = api.ask(routes.SIGN_IN_LINK)
    url = (public or direct) + link["path"]
    output.say(f"This link signs one browser in, within {link['expires_in'] // 60} minutes:")
    output.emit(as_json, {"url": url, "server": direct, "expires_in": link["expires_in"]}, url)
    if public and not remote_url():
        output.say(f"Or, on this machine: {direct}{link['path']}")
    if not as_json:
        _show_code(url)
    if urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost"):
        output.say("A phone can reach the page once `server.public_url` is set.")


def _show_code(url: str) -> None:
    """Draws the link for a phone's camera, on stderr so that stdout holds the link alone."""
    import segno

    # A camera needs dark on light, so a terminal is told both colours, whatever its theme.
    start, end = ("\x1b[97;40m", "\x1b[0m") if sys.stderr.isatty() else ("", "")
    drawing = io.StringIO()
    segno.make_qr(url, error="l").terminal(drawing, compact=True)
    sys.stderr.writelines(f"{start}{row}{end}\n" for row in drawing.getvalue().splitlines())


def _withdraw(off: bool, sign_out: bool, as_json: bool) -> None:
    reply: dict[str, object] = {}
    lines = []
    if sign_out:
        reply |= api.ask(routes.SIGN_OUT_EVERYWHERE)
        lines.append(f"Browsers signed out: {reply['signed_out']}.")
    if off:
        reply |= api.ask(routes.LISTEN, on=False)
        lines.append("The page is off. `cruxd web` turns it on again.")
    output.emit(as_json, reply, "\n".join(lines))


def _listen(port: int | None) -> str:
    """Turns the listener on, and returns the URL at which this machine reaches it."""
    address = api.ask(routes.LISTEN, on=True, port=port)["address"]
    parts = urlsplit(f"http://{address}")
    loopback = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(parts.hostname or "")
    return f"http://{loopback}:{parts.port}" if loopback else parts.geturl()
