"""What `supervise` and `spawn` share: their options, and the request that those make."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.messages import attaching
from cruxd.host.setup import projects
from cruxd.protocol.threads import routes
from cruxd.system import git, paths
from cruxd.system.errors import Refusal

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.argument("item", type=arguments.ITEM, required=False),
    click.option("--new", metavar="TASK", help="Start a new thread for this task; - reads stdin."),
    click.option("--brief", metavar="FILE", help="The task; - reads stdin. Default: the thread's."),
    arguments.title,
    arguments.status,
    arguments.actor,
    arguments.reopen,
    click.option("--resume", is_flag=True, help="Continue the thread's last conversation."),
    click.option("--timeout", type=arguments.DURATION, help="The deadline, such as 90m or 1h30m."),
    click.option("--cli", metavar="NAME", help="The agent CLI, such as claude or codex."),
    click.option("--model", help="Passed to the agent CLI."),
    click.option("--budget", type=float, metavar="USD", help="The most that this run may spend."),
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
    files = attaching.checked(given["attach"])
    fields = {key: given[key] for key in ("item", "title", "status", "actor", "reopen", "resume")}
    fields["brief"] = None if brief is None else arguments.read_file(brief)
    fields["new"] = None if new is None else arguments.text_or_stdin(new)
    thread = None if item is None else api.ask(routes.SHOW, item=item, limit=1)
    if thread and given["project"] not in (None, thread["project"]):
        raise Refusal(
            f"#{item} is in {thread['project']}, not {given['project']}.\n"
            "Leave out --project, or move it with `crux route`."
        )
    fields["project"] = thread["project"] if thread else arguments.project_or_here(given["project"])
    fresh_worktree = not (in_place or (thread and thread["branch"]) or given["resume"])
    fields["in_place"] = in_place
    fields["options"] = {
        "cli": given["cli"],
        "model": given["model"],
        "budget_usd": given["budget"],
        "timeout": given["timeout"],
        "base": _base(fields["project"]) if fresh_worktree else None,
    }
    fields["attach"] = attaching.upload(files)
    return fields


def _base(project: str) -> str | None:
    """The commit that is checked out now, if the project is on this machine and is a git repo."""
    state, here = paths.state_dir(), Path.cwd()
    checkout = here if projects.find(state, here) == project else projects.known(state).get(project)
    if not checkout or not git.nearest_checkout(checkout):
        return None
    if not (head := git.head(checkout)):
        raise Refusal(
            f"{checkout} has no commits, so a worktree has nothing to start from.\n"
            "Commit something first, or work in the checkout itself with `spawn --in-place`."
        )
    if git.is_dirty(checkout):
        output.say(
            f"The worktree starts at {head[:8]}. Uncommitted changes in {checkout} stay behind."
        )
    return head
