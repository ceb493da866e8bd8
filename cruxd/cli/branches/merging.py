"""`merge`: merges a thread's branch once the result has passed its tests."""

import click

from cruxd.cli.common import api, arguments, output, waiting
from cruxd.protocol.branches import routes


@click.command()
@arguments.item
@click.option("--into", metavar="BRANCH", help="By default, the branch that is checked out.")
@arguments.actor
@arguments.as_json
def merge(item: int, into: str | None, actor: str | None, as_json: bool) -> int:
    """Merge a thread's branch, if the merged result passes its tests.

    Exits with 2 on a conflict or a failed test, and then nothing has changed.
    """
    asked = {"item": item, "into": into, "actor": actor, **api.errand()}
    label = f"#{item} merging and testing"
    reply = waiting.until(routes.MERGE, lambda reply: reply["status"], label, **asked)
    branch, into, detail = reply["branch"], reply["into"], reply["detail"]
    if reply["status"] == "merged":
        commit = reply["commit"] or reply["head"]
        tests = "The tests passed" if reply["tested"] else "The project has no test command"
        detail = f"Merged {branch} into {into} as {commit[:12]}. {tests}."
    elif reply["status"] == "conflict":
        detail = (
            f"{branch} was not merged into {into}. {detail}\n"
            f"Run `git merge {into}` in its worktree, resolve them, commit, and merge again."
        )
    elif reply["status"] == "failed":
        detail = f"{branch} was not merged into {into}. {detail}"
    output.emit(as_json, reply, detail)
    return 0 if reply["status"] in ("merged", "already") else 2
