"""`merge`: merges threads' branches once the result has passed its tests."""

from pathlib import Path
from typing import Any

import click

from cruxd.cli.checks import standings
from cruxd.cli.common import api, arguments, output, waiting
from cruxd.host.setup import projects
from cruxd.protocol.branches import routes
from cruxd.protocol.branches.routes import Landing, MergeJob
from cruxd.protocol.threads.routes import SHOW
from cruxd.system import git, paths


@click.command()
@click.argument("items", type=arguments.ITEM, nargs=-1, metavar="[ITEM]...")
@click.option("--ready", is_flag=True, help="Merge every thread whose checks have passed.")
@click.option(
    "--project", metavar="SLUG", help="The project for --ready. By default, this folder's."
)
@click.option(
    "--into",
    metavar="BRANCH",
    help="The branch to merge into. By default, the one that the thread began from.",
)
@click.option("--expect", metavar="HEAD", help="Refuse unless the branch is at this commit.")
@click.option("--overrule", is_flag=True, help="Merge even if a reviewer asked for changes.")
@click.option("--squash", is_flag=True, help="Make one commit for each thread.")
@click.option("--close", is_flag=True, help="Close each thread that is merged.")
@arguments.actor
@arguments.as_json
def merge(
    items: tuple[int, ...],
    ready: bool,
    project: str | None,
    expect: str | None,
    as_json: bool,
    **fields: Any,
) -> int:
    """Merge threads' branches, if the merged result passes its tests.

    Several are tested together. One that fails or conflicts goes back to its worker, and the rest
    land. Exits with 2 if any was not merged. Ctrl-C stops only the waiting.
    """
    if ready == bool(items):
        raise click.UsageError("Name the threads to merge, or pass --ready.")
    if expect is not None and len(items) != 1:
        raise click.UsageError("--expect is for one thread.")
    if fields["overrule"] and ready:
        raise click.UsageError("--overrule is for threads that you name.")
    if project and not ready:
        raise click.UsageError("--project is for --ready.")
    here = None if arguments.in_run() else projects.find(paths.state_dir(), Path.cwd())
    if ready:
        project = project or here
        standings.refresh(project, wait=30)
    if here and not fields["into"]:
        there = {project} if ready else {api.ask(SHOW, item=n, limit=1)["project"] for n in items}
        fields["checked_out"] = _own_branch() if there == {here} else None
    fields |= api.errand() | {"items": items, "ready": ready, "project": project}
    job = _follow(fields | {"expect": None if expect is None else {items[0]: expect}})
    results = job["results"]
    if len(items) == 1:  # this reply has the keys of a single merge, or raises its refusal
        reply = api.ask(routes.MERGE, item=items[0], errand=job["errand"])
        output.emit(as_json, reply, _describe(results[0]))
    else:
        lines = [f"#{result['item']}: {_describe(result)}" for result in results]
        output.emit(as_json, job, "\n".join(lines) or "No thread is ready to merge.")
    if any(r["status"] == "merged" and not r["closed"] for r in results):
        output.tip("A merged thread stays open until `cruxd done`. `merge --close` does both.")
    return 0 if all(r["status"] in ("merged", "already", "skipped") for r in results) else 2


def _own_branch() -> str | None:
    """The branch that is checked out here, unless this is a thread's worktree."""
    here = Path.cwd()
    if here.is_relative_to(paths.state_dir().resolve()) or not git.nearest_checkout(here):
        return None
    return git.branch(here)


def _follow(fields: dict[str, Any]) -> MergeJob:
    fields["seen"] = ""
    with output.waiting("merging") as relabel:
        for job in waiting.replies(routes.MERGE_MANY, lambda: fields):
            if job["done"]:
                break
            fields["seen"] = job["progress"]
            relabel(job["progress"])
    return job


def _describe(result: Landing) -> str:
    item, branch, into, detail = result["item"], result["branch"], result["into"], result["detail"]
    closed = " The thread is closed." * result["closed"]
    if result["status"] == "merged":
        commit = (result["commit"] or result["head"] or "")[:12]
        tests = "The tests passed" if result["tested"] else "The project has no test command"
        return f"Merged {branch} into {into} as {commit}. {tests}.{closed} {detail}".rstrip()
    if result["status"] == "already":
        return detail + closed
    if result["status"] in ("refused", "skipped"):
        return f"{branch} was left out. {detail}"
    advice = ""
    if result["sent_back"]:
        advice = f"\nIt has gone back to its worker. `cruxd wait {item} --checked` follows that."
    elif result["status"] == "conflict":
        advice = f"\nRun `git merge {into}` in its worktree, resolve them, commit, and merge again."
    return f"{branch} was not merged into {into}. {detail}{advice}"
