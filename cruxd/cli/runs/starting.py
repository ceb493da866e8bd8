"""What `supervise` and `spawn` share: their options, and the request that those make."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from cruxd.cli.common import api, arguments
from cruxd.cli.messages import attaching
from cruxd.cli.runs import bases, settings
from cruxd.contract.names import CLIS
from cruxd.protocol.threads import routes
from cruxd.protocol.wire import remote_url
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

F = TypeVar("F", bound=Callable[..., Any])


def _thread(value: str) -> int:
    if len(value.split()) > 1:
        raise click.UsageError('To start a thread for a task, write --new "the task".')
    return arguments.item_number(value)


_OPTIONS = (
    click.argument("item", type=_thread, required=False),
    click.option("--new", metavar="TASK", help="Start a new thread for this task; - reads stdin."),
    click.option(
        "--brief",
        metavar="FILE",
        help="Read the task from FILE, or - for stdin. By default, it is the thread's text.",
    ),
    arguments.title,
    arguments.status,
    arguments.actor,
    arguments.reopen,
    click.option("--resume", is_flag=True, help="Continue the thread's last conversation."),
    click.option("--base", metavar="REF", help="Where the worktree starts, such as origin/main."),
    click.option("--fresh", is_flag=True, help="Start again from the base; the old work is kept."),
    click.option(
        "--timeout",
        type=arguments.DURATION,
        help="Stop the run after this long, such as 90m or 1h30m.",
    ),
    click.option("--cli", metavar="NAME", help="The agent CLI, such as claude or codex."),
    click.option("--model", help="The model, as the agent CLI names it."),
    click.option(
        "--budget",
        type=float,
        metavar="USD",
        help="The most that this run may spend, with its resumes, fix rounds and reviews.",
    ),
    attaching.option,
    arguments.as_json,
)


def options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def request(given: dict[str, Any], *, in_place: bool) -> dict[str, Any]:
    """The fields of a Start operation. Its `project` is the thread's, new or not."""
    item, new, brief = given["item"], given["new"], given["brief"]
    if (item is None) == (new is None):
        raise click.UsageError('Name a thread, or start one with --new "task".')
    if given.get("review") and in_place:
        raise click.UsageError("--review needs a branch to read, so leave out --in-place.")
    check_cli(given["cli"], given["budget"])
    files = attaching.checked(given["attach"])
    fields = {key: given[key] for key in ("item", "title", "status", "actor", "reopen", "resume")}
    fields["brief"] = None if brief is None else arguments.read_file(brief)
    fields["new"] = None if new is None else arguments.text_or_stdin(new)
    thread = None if item is None else api.ask(routes.SHOW, item=item, limit=1)
    if thread and given["project"] not in (None, thread["project"]):
        raise Refusal(
            f"#{item} is in {thread['project']}, not {given['project']}.\n"
            "Leave out --project, or move it with `cruxd route`."
        )
    fields["project"] = thread["project"] if thread else arguments.project_or_here(given["project"])
    has_worktree = bool(thread and thread["branch"])
    fields["in_place"] = in_place
    fields["options"] = {
        "cli": given["cli"],
        "model": given["model"],
        "budget_usd": given["budget"],
        "review": given.get("review") or None,
        "timeout": given["timeout"],
        **_start(given, fields["project"], has_worktree=has_worktree, in_place=in_place),
    }
    if at := given.get("at"):
        fields["at"] = at
    fields["attach"] = attaching.upload(files)
    return fields


def check_cli(cli: str | None, budget: float | None) -> None:
    """Refuses an agent CLI that this machine lacks, unless the run may go to another machine."""
    if not cli or arguments.in_run() or remote_url():
        return
    own = settings.checked().get("clis", {})
    if cli not in (*CLIS, *own):
        known = ", ".join(dict.fromkeys((*CLIS, *own)))
        raise Refusal(f"There is no CLI named {one_line(cli, 40)}. Choose from {known}.")
    if budget and own.get(cli, {}).get("protocol"):
        raise Refusal(f"{cli} gives no tokens to count, so --budget could not hold. Use --timeout.")


def _start(
    given: dict[str, Any], project: str, *, has_worktree: bool, in_place: bool
) -> dict[str, str | None]:
    """The options that say where the thread's worktree starts."""
    base, fresh = given.get("base"), given.get("fresh")
    if fresh and given["resume"]:
        raise click.UsageError("--fresh starts a new conversation. Leave out --resume.")
    if (base or fresh) and in_place and not has_worktree:
        raise click.UsageError("--base and --fresh are for a worktree, not for work in place.")
    if fresh and has_worktree:
        return (bases.choose(project, base) if base else {}) | {"attempt": os.urandom(6).hex()}
    if base and (has_worktree or given["resume"]):
        raise Refusal(
            f"#{given['item']} has begun already. Add --fresh to start again from {base}."
        )
    return {} if in_place or has_worktree or given["resume"] else bases.choose(project, base)
