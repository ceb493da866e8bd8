"""`diff`, `merge` and `gc`: what becomes of a thread's branch."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.branches import routes
from cruxd.system import paths
from cruxd.system.text import clean

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@arguments.item
@click.option("--into", metavar="BRANCH", help="By default, the branch that is checked out.")
@arguments.actor
@arguments.as_json
def merge(item: int, into: str | None, actor: str | None, as_json: bool) -> int:
    """Merge a thread's branch, if the merged result passes its tests.

    Exits with 2 on a conflict or a failed test, and then nothing has changed.
    """
    asked = {"into": into, "actor": actor, **api.errand()}
    with output.waiting(f"#{item} merging and testing"):
        while not (reply := api.ask(routes.MERGE, item=item, **asked))["status"]:
            pass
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


@click.command()
@arguments.item
@click.option("--stat", is_flag=True, help="Only the files, and how much each changed.")
@arguments.as_json
def diff(item: int, stat: bool, as_json: bool) -> None:
    """Show a thread's work, committed or not."""
    reply = api.post(f"/api/items/{item}/diff", stat=stat, **api.errand(wait=60))
    if reply["cut"]:
        output.say(f"Only the start is shown. `git diff` in {reply['workdir']} has the rest.")
    if as_json:
        output.emit(True, reply, "")
    elif not reply["diff"]:
        output.say(f"#{item} has changed nothing.")
    elif sys.stdout.isatty():
        lines = clean(reply["diff"]).splitlines(keepends=True)
        colours = {} if stat or os.environ.get("NO_COLOR") else _COLOURS
        os.environ.setdefault("LESS", "FRX")  # as git does, so that a short diff just prints
        click.echo_via_pager(
            click.style(line, colours[line[0]]) if line[0] in colours else line for line in lines
        )
    else:
        sys.stdout.write(reply["diff"])  # uncleaned, so that `git apply` can take it


@click.command()
@click.option(
    "--keep", type=arguments.DURATION, default="7d", show_default=True, help="For run folders."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@arguments.as_json
def gc(keep: float, dry_run: bool, as_json: bool) -> None:
    """Remove this machine's finished worktrees and old run folders.

    A worktree goes once its thread is closed and it is clean and merged. Branches and snapshots
    stay, and so do the run folders of open threads and any with the only copy of a long report.
    """
    from cruxd.config import load_config
    from cruxd.host.branches.garbage import collect

    def open_among(items: Sequence[int]) -> list[int]:
        return list(api.post("/api/items/open", items=items)) if items else []

    swept = collect(paths.state_dir(), load_config(), open_among, keep=keep, dry_run=dry_run)
    did = "would be removed" if dry_run else "removed"
    lines = [
        f"{tree.path}: {f'kept, as {tree.kept}' if tree.kept else did}" for tree in swept.worktrees
    ]
    lines += [f"{path}: kept, as it is the only whole copy of a report" for path in swept.reports]
    lines.append(f"Run folders: {swept.runs_removed} {did}, {swept.runs_kept} kept.")
    output.emit(as_json, asdict(swept), "\n".join(lines))
