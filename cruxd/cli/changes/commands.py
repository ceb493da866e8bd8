"""`change` and `complete`."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from cruxd.cli.changes.listing import MARKS, board_of, change_table
from cruxd.cli.common import api, arguments, output, waiting
from cruxd.cli.threads.named_projects import warn_if_unknown
from cruxd.protocol.changes import routes
from cruxd.protocol.changes.names import HostGate

_slug = click.argument("slug")
role_option = click.option("--role", help="A change with a role goes only to agents that have it.")
_tasks = click.option(
    "--task",
    "tasks",
    multiple=True,
    metavar="TEXT",
    help="Add a task to its checklist. It may be repeated.",
)


@click.group()
def change() -> None:
    """Manage changes: threads that must pass gates, such as a review."""


def _line(found: routes.ChangeReply) -> str:
    at = f"is at {found['gate']}: {found['next']}" if found["gate"] else "has passed every gate"
    return f"{found['slug']} (#{found['item']}) {at.rstrip('.')}."


@change.command("add")
@click.argument("slug")
@click.argument("text")
@role_option
@_tasks
@click.option("--ready", is_flag=True, help="Offer it to an idle agent now.")
@arguments.project
@arguments.actor
@arguments.as_json
def add_change(text: str, project: str | None, as_json: bool, **fields: Any) -> None:
    """Add a change. Its `- [ ] …` lines are tasks. TEXT may be -, for stdin."""
    warn_if_unknown(project)
    text, project = arguments.text_or_stdin(text), arguments.project_or_here(project)
    added = api.ask(routes.ADD_CHANGE, text=text, project=project, **fields)
    state = "ready" if added["ready"] else f"held until `cruxd change edit {added['slug']} --ready`"
    output.emit(
        as_json, added, f"{added['slug']} is #{added['item']} in {added['project']}, {state}."
    )


@change.command("list")
@arguments.only_projects
@arguments.as_json
def list_changes(only: Sequence[str], as_json: bool) -> None:
    """List the open changes."""
    found = board_of(only)
    output.emit(as_json, found["changes"], change_table(found))


@change.command("show")
@_slug
@arguments.as_json
def show_change(slug: str, as_json: bool) -> None:
    """Print a change's tasks, gates and history."""
    found = api.ask(routes.SHOW_CHANGE, slug=slug)
    facts = (found["slug"], f"#{found['item']}", found["agent"], "" if found["open"] else "closed")
    gates = [(g["name"], f"{MARKS[g['state']]} {g['state']}", g["summary"]) for g in found["gates"]]
    failed = [g["evidence"] for g in found["gates"] if g["state"] == "failed"]
    done = [(output.ago(e["at"]), e["rule"], e["outcome"]) for e in found["ledger"]]
    parts = (
        " · ".join(filter(None, (*facts, found["title"]))),
        "\n".join(
            f"{number}. [{'x' if task['done'] else ' '}] {task['text']}"
            for number, task in enumerate(found["tasks"], 1)
        ),
        output.table(("GATE", "STATE", "EVIDENCE"), gates, ""),
        *(evidence["findings"] or evidence["detail"] for evidence in failed if evidence),
        found["trouble"],
        output.table(("WHEN", "BY", "WHAT"), done, ""),
    )
    output.emit(as_json, found, "\n\n".join(filter(None, parts)))


@change.command()
@_slug
@click.option("--ready/--not-ready", default=None, help="Whether agents may work on it.")
@role_option
@_tasks
@click.option("--reload-gates", is_flag=True, help="Read its gates from gates.toml again.")
@arguments.actor
@arguments.as_json
def edit(slug: str, as_json: bool, **fields: Any) -> None:
    """Mark a change ready, set its role, or add tasks."""
    found = api.ask(routes.EDIT_CHANGE, slug=slug, **fields)
    output.emit(as_json, found, _line(found))


@change.command()
@_slug
@click.argument("numbers", type=int, nargs=-1, required=True)
@click.option("--undo", is_flag=True, help="Uncheck them.")
@arguments.actor
@arguments.as_json
def check(slug: str, undo: bool, as_json: bool, **fields: Any) -> None:
    """Check off tasks, by their numbers."""
    found = api.ask(routes.CHECK_TASKS, slug=slug, done=not undo, **fields)
    done = sum(task["done"] for task in found["tasks"])
    output.emit(as_json, found, f"{done} of {len(found['tasks'])} tasks are checked off.")


@change.command()
@_slug
@arguments.actor
@arguments.as_json
def claim(slug: str, actor: str | None, as_json: bool) -> None:
    """Claim a change for the agent that --actor names, and print its worktree."""
    found = api.ask(routes.CLAIM_CHANGE, slug=slug, actor=actor)
    if not arguments.in_run():
        found = api.ask(routes.GATHER, slug=slug, **api.errand())
    where = (
        f"Work in {found['workdir']}." if found["workdir"] else "Its next turn makes the worktree."
    )
    output.emit(as_json, found, f"{found['agent']} holds {found['slug']}. {where}")


@change.command()
@_slug
@arguments.actor
@arguments.as_json
def release(slug: str, actor: str | None, as_json: bool) -> None:
    """Give up a claim. The branch and the worktree stay."""
    found = api.ask(routes.RELEASE_CHANGE, slug=slug, actor=actor)
    output.emit(as_json, found, f"Nobody holds {found['slug']}.")


@change.command()
@_slug
@arguments.as_json
def gather(slug: str, as_json: bool) -> None:
    """Look for new commits in the worktree and on the remote now."""
    found = api.ask(routes.GATHER, slug=slug, **api.errand())
    output.emit(as_json, found, _line(found))


@change.command()
@_slug
@arguments.actor
@arguments.as_json
def review(slug: str, actor: str | None, as_json: bool) -> None:
    """Start a reviewer on the head commit."""
    found = api.ask(routes.REVIEW_CHANGE, slug=slug, actor=actor)
    output.emit(as_json, found, f"A reviewer is queued. `cruxd wait {found['item']}` follows it.")


@change.command()
@_slug
@click.argument("gate", type=click.Choice(get_args(HostGate)))
@arguments.actor
@arguments.as_json
def run(slug: str, gate: str, actor: str | None, as_json: bool) -> int:
    """Push or deploy the merged result, or run a test again. Exits with 2 if it fails."""
    asked = {"slug": slug, "gate": gate, "actor": actor, **api.errand()}
    reply = waiting.until(routes.RUN_GATE, lambda reply: reply["passed"] is not None, gate, **asked)
    output.emit(as_json, reply, reply["detail"] or f"{gate} passed at {reply['commit'][:12]}.")
    return 0 if reply["passed"] else 2


@click.command()
@_slug
@click.option("--note", metavar="TEXT", help="A closing note, to post on the thread.")
@arguments.actor
@arguments.as_json
def complete(slug: str, as_json: bool, **fields: Any) -> None:
    """Close a change, or list the gates that it has yet to pass."""
    closed = api.ask(routes.COMPLETE, slug=slug, **fields, **api.errand())
    output.emit(as_json, closed, f"{closed['slug']} (#{closed['id']}) is complete.")
