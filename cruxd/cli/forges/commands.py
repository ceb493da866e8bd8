"""`pr`: pushes a thread's branch, and opens or updates its pull request."""

import click

from cruxd.cli.common import api, arguments, output, waiting
from cruxd.protocol.forges import routes
from cruxd.system.errors import Refusal


@click.command()
@arguments.item
@click.option("--draft", is_flag=True, help="Open it as a draft.")
@click.option("--expect", metavar="HEAD", help="Refuse if the branch is at any other commit.")
@arguments.actor
@arguments.as_json
def pr(item: int, draft: bool, expect: str | None, actor: str | None, as_json: bool) -> int:
    """Push a thread's branch, and open or update its pull request.

    From then on, failed CI, reviews and conflicts go to the worker, and a merge closes the thread.
    If the push has to wait, this exits with 5, and cruxd pushes when it can.
    """
    asked = {"item": item, "draft": draft, "expect": expect, "actor": actor, **api.errand()}
    label = f"#{item} checking and pushing"
    reply = waiting.until(routes.OPEN_PULL, lambda reply: reply["status"], label, **asked)
    status, pull = reply["status"], reply["pull_request"]
    if status == "refused":
        raise Refusal(reply["detail"])
    if status == "waiting" or not pull:
        output.emit(as_json, reply, f"{reply['detail']}\ncruxd will go on with it by itself.")
        return 5
    output.emit(as_json, reply, f"{'Opened' if status == 'opened' else 'Updated'} {pull['url']}")
    return 0
