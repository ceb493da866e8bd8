"""`say`: tell a thread's worker something."""

from collections.abc import Sequence
from typing import Any

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.messages import attaching
from cruxd.protocol.messages import routes
from cruxd.protocol.threads.routes import SHOW

_WHAT_HAPPENS: dict[routes.Delivery, str] = {
    "running": "its worker is running, and hears this at its next tool call.",
    "after_turn": "its worker is running, and hears this when its turn ends. --now is sooner.",
    "interrupting": "its turn is being stopped, and it resumes with this.",
    "queued": "its run is queued, and this has joined its brief.",
    "answered": "this answers its open need.",
    "acknowledged": "its secret need is acknowledged. That takes no text, so yours was not sent.",
    "resumed": "its worker is queued to resume with this message.",
    "started": "it has no conversation to resume, so a new one gets the task and this.",
    "waiting": "this waits for its next worker.",
}


@click.command()
@arguments.item
@click.argument("text")
@click.option(
    "--now", is_flag=True, help="Interrupt a running worker, and resume it with the text."
)
@attaching.option
@arguments.reopen
@arguments.actor
@arguments.as_json
def say(item: int, text: str, as_json: bool, **fields: Any) -> None:
    """Tell a thread's worker something, whatever it is doing.

    If the thread has one open question, the text answers it. Otherwise a running worker gets it as
    soon as its CLI allows, a queued one gets it when it starts, and a finished one is resumed with
    it. TEXT may be -, for stdin.
    """
    said = send(item, arguments.text_or_stdin(text), **fields)
    output.emit(as_json, said, f"#{item}: {_WHAT_HAPPENS[said['delivery']]}")


def send(item: int, text: str, attach: Sequence[str] = (), **fields: Any) -> routes.Said:
    """The text for a secret need may be the secret itself, so it never leaves this process."""
    files = attaching.checked(attach)
    needs = api.ask(SHOW, item=item, limit=1)["needs"]
    if [need["kind"] for need in needs] == ["secret"]:
        text, files = "acknowledged", []
        fields["need"] = needs[0]["need"]
    return api.ask(routes.SAY, item=item, text=text, attach=attaching.upload(files), **fields)
