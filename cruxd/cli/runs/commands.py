"""`wait` and `cancel`."""

import click

from cruxd.cli.common import api, arguments, output, waiting
from cruxd.contract.names import NO_REASON
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.routes import Awaited
from cruxd.system import paths
from cruxd.system.errors import Refusal, Unreachable


def await_outcome(item: int, run: str | None = None) -> Awaited:
    """Once the server has been reached, this outlasts its restarts."""
    reply = api.ask(routes.AWAIT, item=item, run=run)
    if reply["ending"]:
        return reply
    fields = {"item": item, "run": reply["run"], "follow": run is None, "wait": 60}
    with output.waiting(f"#{item} waiting for run {reply['run']}"):
        replies = waiting.replies(routes.AWAIT, lambda: fields, give_up=lambda: False)
        return next(reply for reply in replies if reply["ending"])


@click.command()
@arguments.item
@click.option("--checked", is_flag=True, help="Also wait for its tests, review and fix rounds.")
@arguments.as_json
def wait(item: int, checked: bool, as_json: bool) -> int:
    """Wait for a thread's latest run, and print its outcome."""
    if checked:
        from cruxd.cli.checks.commands import await_checked, describe

        reply = await_checked(item)
        status = output.outcome(as_json, reply)
        if not as_json:
            output.out(describe(reply["checks"]))
        return status
    return output.outcome(as_json, await_outcome(item))


@click.command()
@arguments.item
@click.option("--note", metavar="WHY", help="The reason, to post on the thread.")
@arguments.actor
@click.option(
    "--abandon",
    is_flag=True,
    help="End the run without stopping its worker, if its host is gone for good.",
)
@arguments.as_json
def cancel(item: int, note: str | None, actor: str | None, abandon: bool, as_json: bool) -> None:
    """Stop a thread's run, so that it reads as Cancelled, not Died.

    On the worker's own host this works while the server is down. The thread stays open.
    """
    note = note or NO_REASON
    # A run's token may not be good for this thread, and only the server can say.
    run = None if abandon or arguments.in_run() else _cancel_here(item, note, actor or "user")
    try:
        if not run:
            asked = api.ask(routes.CANCEL_RUN, item=item, note=note, actor=actor, abandon=abandon)
            run = asked["run"]
        reply = api.ask(routes.AWAIT, item=item, run=run, wait=15)
    except (Refusal, Unreachable) as trouble:
        if not run:
            raise
        output.say(f"Warning: {trouble}")  # the cancel itself is safely recorded
        reply = {"item": item, "run": run, "ending": None}
    if reply["ending"] == "cancelled":
        text = f"#{item} cancelled."
    elif reply["ending"]:
        text = f"#{item} ended first, as {reply['ending']}. Its note records the cancel."
    else:
        text = f"#{item} is cancelled. The thread will say so once its host and the server meet."
    output.emit(as_json, reply, text)


def _cancel_here(item: int, note: str, actor: str) -> str | None:
    if not any(paths.state_dir().glob("runs/open/*")):
        return None  # No run is open here, so the slow imports below can be spared.
    import anyio

    from cruxd.cli.common.ondemand import daemon_serves_another, revive_daemon
    from cruxd.contract.outcome import Cancel
    from cruxd.host.runs.ending.cancelling import cancel_here
    from cruxd.protocol.base import parse
    from cruxd.protocol.runs.operations import CancelRun

    if daemon_serves_another():  # Its runs belong to another server's threads.
        return None
    asked = parse(CancelRun, {"item": item, "note": note, "actor": actor})
    why = Cancel(actor=asked.actor or actor, note=asked.note)
    if run := anyio.run(cancel_here, paths.state_dir(), item, why):
        revive_daemon()  # The daemon must judge the run if its supervisor is gone.
    return run
