"""`account`: accounts, tokens and settings."""

from typing import Any

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.accounts import routes
from cruxd.system.errors import Refusal
from cruxd.system.notify import understood


@click.group()
def account() -> None:
    """Manage accounts and their tokens, on the server's machine."""


def _checked(urls: tuple[str, ...]) -> tuple[str, ...]:
    for position, url in enumerate(urls, 1):
        if not understood(url):
            raise Refusal(f"Push target {position} is not an Apprise URL, such as ntfy://topic.")
    return urls


def _show_token(as_json: bool, reply: routes.NewToken) -> None:
    output.say(
        f"Token {reply['token_id']} for {reply['name']}, shown this once, for CRUX_API_TOKEN:"
    )
    output.emit(as_json, reply, reply["token"])


@account.command("list")
@arguments.as_json
def list_accounts(as_json: bool) -> None:
    """List the accounts."""
    found = api.ask(routes.ACCOUNTS)
    rows = [(row["name"], row["push_targets"], " ".join(row["tokens"]) or None) for row in found]
    output.emit(as_json, found, output.table(("ACCOUNT", "PUSH TARGETS", "TOKEN IDS"), rows, ""))


@account.command()
@click.argument("name")
@click.option(
    "--push",
    "urls",
    multiple=True,
    metavar="URL",
    help="An Apprise URL for its pushes. It may be repeated.",
)
@arguments.as_json
def add(name: str, urls: tuple[str, ...], as_json: bool) -> None:
    """Add an account, and print its first token."""
    _show_token(as_json, api.ask(routes.ADD_ACCOUNT, name=name, push_urls=_checked(urls)))


@account.command()
@click.argument("name", default="default")
@arguments.as_json
def token(name: str, as_json: bool) -> None:
    """Print a new token for an account."""
    _show_token(as_json, api.ask(routes.ADD_TOKEN, name=name))


@account.command()
@click.argument("name")
@click.option("--token", help="Revoke only this token. Its id also works.")
@arguments.as_json
def revoke(name: str, token: str | None, as_json: bool) -> None:
    """Revoke an account's tokens."""
    reply = api.ask(routes.REVOKE, name=name, token=token)
    counts = f"revoked: {reply['revoked']}. Browsers signed out: {reply['signed_out']}"
    output.emit(as_json, reply, f"Tokens of {name} {counts}.")


@account.command()
@click.argument("name")
@click.argument("urls", nargs=-1)
@arguments.as_json
def push(name: str, urls: tuple[str, ...], as_json: bool) -> None:
    """Replace the Apprise URLs that an account's pushes go to."""
    reply = api.ask(routes.SET_PUSH_TARGETS, name=name, push_urls=_checked(urls))
    output.emit(as_json, reply, f"Push targets of {name}: {reply['targets']}.")


@account.command()
@click.option(
    "--minutes",
    type=int,
    help="Flag a worker after this many minutes of silence, from 15 to 10080.",
)
@click.option("--reap/--no-reap", default=None, help="Take a silent thread out of `working`.")
@click.option("--notify/--no-notify", default=None, help="Send a push about a silent worker.")
@arguments.as_json
def settings(as_json: bool, **silence: Any) -> None:
    """Show or change your own account's settings, from anywhere."""
    changes = {key: value for key, value in silence.items() if value is not None}
    reply = api.ask(routes.CHANGE_SETTINGS, worker_silence=changes)
    lines = (
        f"worker_silence.{key} = {value}".lower() for key, value in reply["worker_silence"].items()
    )
    output.emit(as_json, reply, "\n".join(lines))
