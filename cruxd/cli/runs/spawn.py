"""`spawn`: queue one run, or a folder of them."""

import time
from typing import Any

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.runs import preflight, starting
from cruxd.protocol.forges.routes import SPAWN_ISSUE
from cruxd.protocol.runs import routes
from cruxd.system import paths


def _moment(text: str) -> float:
    from cruxd.system.clock_times import parse_moment

    return parse_moment(text, time.time())


@click.command()
@starting.options
@arguments.each_project
@click.option(
    "--after",
    type=arguments.ITEM,
    multiple=True,
    help="Wait until this thread has reported, and build on it. It may be repeated.",
)
@click.option(
    "--at", type=_moment, metavar="TIME", help="Start no sooner than this time, such as 23:00."
)
@click.option(
    "--from", "folder", metavar="DIR", help="Start a thread for each .md or .txt file in DIR."
)
@click.option(
    "--issue", metavar="NUMBER", help="Start a thread for this issue. Its URL also works."
)
@click.option(
    "--again", is_flag=True, help="With --from, also queue files that already have an open thread."
)
@click.option(
    "--try",
    "attempts",
    metavar="CLI[:MODEL],…",
    help="Give the task to each of these, in a thread of its own. Merging one drops the others.",
)
@click.option("--review", is_flag=True, help="Have a separate reviewer read the work.")
@click.option("--in-place", is_flag=True, help="Work in the project's checkout, not a worktree.")
def spawn(
    folder: str | None,
    issue: str | None,
    again: bool,
    attempts: str | None,
    in_place: bool,
    **given: Any,
) -> None:
    """Queue a task for an agent, and return at once.

    Give a new task with --new, or the number of an existing thread as ITEM. In a git repo, the
    agent works in the thread's own worktree, on the branch crux/ITEM.
    """
    if issue is not None:
        others = (given["new"], given["project"][1:], folder, again, attempts)
        if given["item"] is not None or any(others):
            raise click.UsageError(
                "--issue makes one thread; leave out ITEM, --new, --from and --try."
            )
        # The server fills in the task, once a host has read the issue.
        tasks = _one_for_each_project(given | {"new": "the issue"}, in_place)
    elif attempts is not None:
        from cruxd.cli.runs import siblings

        tasks = siblings.tasks(attempts, given, alone=bool(folder or again or in_place))
    elif folder:
        if given["item"] is not None or given["new"] or given["brief"]:
            raise click.UsageError(
                "--from makes its own threads; leave out ITEM, --new and --brief."
            )
        from cruxd.cli.runs import folders

        tasks = folders.tasks_in(paths.typed(folder), given, in_place=in_place)
    elif again:
        raise click.UsageError("--again goes with --from.")
    else:
        tasks = _one_for_each_project(given, in_place)
    if not arguments.in_run():
        preflight.check(dict.fromkeys(task["spawn"]["project"] for task in tasks))
    if issue is not None:
        fields = tasks[0]["spawn"] | {"new": None, "issue": issue} | api.errand(120)
        queued = api.ask(SPAWN_ISSUE, **fields)
        return output.emit(given["as_json"], queued, queued_line(queued))
    if not (folder or tasks[1:]):
        run = api.ask(routes.SPAWN, **tasks[0]["spawn"])
        output.emit(given["as_json"], run, queued_line(run))
        return output.tip("`cruxd ps` shows it at work, and `cruxd digest` what came of it.")
    batch = api.ask(routes.SPAWN_MANY, tasks=tasks, again=again, actor=given["actor"])
    lines = [f"{queued_line(run)} ({run['name']})" for run in batch["queued"]]
    skips = [
        f"Skipped {t['name']}: it is unchanged, and #{t['item']} is open." for t in batch["skipped"]
    ]
    skips += ["--again queues them all."] * bool(skips)
    if given["as_json"] and skips:
        output.say("\n".join(skips))
    return output.emit(given["as_json"], batch["queued"], "\n".join([*lines, *skips]))


def queued_line(run: routes.Queued) -> str:
    return f"#{run['item']} queued as run {run['run']}."


def _one_for_each_project(given: dict[str, Any], in_place: bool) -> list[dict[str, Any]]:
    slugs = arguments.each_or_all(given["project"])
    if slugs[1:] and given["new"] == "-":  # Standard input can be read only once.
        given = given | {"new": arguments.read_file("-")}
    requests = [starting.request(given | {"project": slug}, in_place=in_place) for slug in slugs]
    return [{"name": r["project"], "spawn": r | {"after": given["after"]}} for r in requests]
