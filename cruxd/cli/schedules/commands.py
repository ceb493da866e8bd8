"""`schedule`: tasks that start by the clock."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.runs import preflight, siblings, spawn, starting
from cruxd.protocol.schedules import routes

# These options of `spawn` are about one thread or one moment. A schedule takes all the others.
_NOT_SCHEDULED = (
    *("item", "new", "brief", "reopen", "resume", "fresh"),
    *("after", "at", "folder", "again", "issue", "project"),
)
_name = click.argument("name")


@click.group()
def schedule() -> None:
    """Repeat a task at set times."""


def _next(found: routes.ListedSchedule) -> str:
    if found["next_at"] is None:
        return "paused"
    return f"{datetime.fromtimestamp(found['next_at'], ZoneInfo(found['timezone'])):%a %d %b %H:%M}"


def _describe(found: routes.ListedSchedule) -> str:
    if found["paused"]:
        return f"{found['name']} is paused. `cruxd schedule resume {found['name']}` lets it go on."
    return f"{found['name']}: {found['in_words']}, in {found['timezone']}. Next: {_next(found)}."


def _local_timezone() -> str:
    import tzlocal

    try:
        return tzlocal.get_localzone_name() or "UTC"
    except LookupError:
        raise click.UsageError("This machine's time zone has no name. Pass --timezone.") from None


@schedule.command(params=[p for p in spawn.spawn.params if p.name not in _NOT_SCHEDULED])
@_name
@click.argument("cron")
@click.argument("task")
@arguments.project
@click.option(
    "--timezone", "--tz", help="The time zone, such as Europe/Zurich. By default, this machine's."
)
def add(name: str, cron: str, task: str, timezone: str | None, **given: Any) -> None:
    """Queue TASK on a new thread at each time that CRON names, such as "0 2 * * *".

    TASK may be -, for stdin. Each thread starts from the latest commit of its base branch.
    """
    given = dict.fromkeys(_NOT_SCHEDULED) | given | {"new": task, "reopen": False, "resume": False}
    attempts = []
    if given["attempts"] is None:
        request = starting.request(given, in_place=given["in_place"])
    else:
        given["project"] = [arguments.project_or_here(given["project"])]
        tasks = siblings.tasks(given["attempts"], given, alone=given["in_place"])
        request = tasks[0]["spawn"]
        attempts = [{k: each["spawn"]["options"][k] for k in ("cli", "model")} for each in tasks]
    request["options"]["base"] = given["base"]  # `spawn` would pin today's commit.
    preflight.check([request["project"]])
    added = api.ask(
        routes.ADD_SCHEDULE,
        name=name,
        cron=cron,
        timezone=timezone or _local_timezone(),
        spawn=request,
        attempts=attempts,
        actor=given["actor"],
    )
    output.emit(given["as_json"], added, _describe(added))


@schedule.command("list")
@arguments.as_json
def list_schedules(as_json: bool) -> None:
    """List the schedules, and when each fires next."""
    found = api.ask(routes.SCHEDULES)
    rows = [
        (
            *(each["name"], each["project"], each["cron"], each["timezone"], _next(each)),
            *(each["item"] and f"#{each['item']}", each["task"]),
        )
        for each in found
    ]
    header = ("SCHEDULE", "PROJECT", "WHEN", "ZONE", "NEXT", "LAST", "TASK")
    empty = "No schedules. `cruxd schedule add` makes one."
    output.emit(as_json, found, output.table(header, rows, empty))


@schedule.command()
@_name
@arguments.as_json
def run(name: str, as_json: bool) -> None:
    """Fire a schedule now."""
    queued = api.ask(routes.RUN_SCHEDULE, name=name)
    output.emit(as_json, queued, spawn.queued_line(queued))


@schedule.command()
@_name
@arguments.as_json
def pause(name: str, as_json: bool) -> None:
    """Stop a schedule from firing."""
    found = api.ask(routes.PAUSE_SCHEDULE, name=name)
    output.emit(as_json, found, _describe(found))


@schedule.command()
@_name
@arguments.as_json
def resume(name: str, as_json: bool) -> None:
    """Let a paused schedule fire again, from its next time."""
    found = api.ask(routes.PAUSE_SCHEDULE, name=name, paused=False)
    output.emit(as_json, found, _describe(found))


@schedule.command()
@_name
@arguments.as_json
def remove(name: str, as_json: bool) -> None:
    """Remove a schedule. Its threads stay."""
    output.emit(as_json, api.ask(routes.REMOVE_SCHEDULE, name=name), f"{name} is removed.")
