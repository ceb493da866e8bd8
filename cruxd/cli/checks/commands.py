"""`check`, and the waiting that it shares with `wait --checked`."""

import click

from cruxd.cli.checks import standings
from cruxd.cli.common import api, arguments, output, waiting
from cruxd.protocol.checks import routes
from cruxd.protocol.checks.routes import Checked, ChecksInFull


def await_checked(item: int) -> Checked:
    if standings.may_have_moved([api.ask(routes.AWAIT_CHECKED, item=item)["checks"]]):
        standings.refresh(None)
    label = f"#{item} waiting for its checks"
    return waiting.until(
        routes.AWAIT_CHECKED, lambda reply: reply["checks"]["settled"], label, item=item, wait=60
    )


def describe(checks: ChecksInFull) -> str:
    lines = standings.lines(checks) or [checks["summary"]]
    failing = checks["standing"] == "failing"
    return "\n".join(
        filter(None, [*lines, checks["output"] * failing, checks["findings"] * failing])
    )


@click.command()
@arguments.item
@click.option("--review", is_flag=True, help="Have it reviewed too, from now on.")
@arguments.actor
@arguments.as_json
def check(item: int, review: bool, actor: str | None, as_json: bool) -> int:
    """Test a thread's branch again, and send back what fails.

    This waits until the checks and any fix rounds are over, and exits with 2 unless the work is
    ready or merged.
    """
    api.ask(routes.CHECK, item=item, review=review, actor=actor)
    checks = await_checked(item)["checks"]
    output.emit(as_json, checks, describe(checks))
    return 0 if checks["standing"] in ("ready", "merged") else 2
