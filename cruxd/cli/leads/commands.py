"""`swarm up`, `swarm down`, `swarm status` and `leads`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from cruxd.cli.changes import crew
from cruxd.cli.common import api, arguments, output
from cruxd.cli.common.ondemand import ensure_daemon
from cruxd.protocol.wire import remote_url
from cruxd.system import paths
from cruxd.system.errors import Refusal
from cruxd.system.linux import units

if TYPE_CHECKING:
    from cruxd.host.leads.planner import Step
    from cruxd.host.leads.swarm import Swarm

_DONE = {"start": "started", "stop": "stopped", "skip": "skipped", "refuse": "refused"}


@click.group(commands=crew.COMMANDS)
def swarm() -> None:
    """Start and stop each project's lead, and direct its agents."""


@swarm.command()
@arguments.only_projects
@arguments.dry_run
@arguments.as_json
def up(only: Sequence[str], dry_run: bool, as_json: bool) -> int:
    """Start a lead for each project that has none."""
    return _up(only, dry_run, as_json)


@swarm.command()
@arguments.only_projects
@arguments.dry_run
@arguments.as_json
def down(only: Sequence[str], dry_run: bool, as_json: bool) -> int:
    """Stop the leads that this host started. Workers go on."""
    _only_the_owner()
    named = bool(only)
    steps = _each(only, lambda swarm, slug: swarm.down(slug, named=named, dry_run=dry_run))
    return _report(steps, dry_run, as_json)


@swarm.command()
@arguments.only_projects
@arguments.as_json
def status(only: Sequence[str], as_json: bool) -> None:
    """Show the state of each project's lead."""
    _status(only, as_json)


@click.command()
@arguments.only_projects
@click.option("--fix", is_flag=True, help="Start the leads that are missing or down.")
@arguments.as_json
def leads(only: Sequence[str], fix: bool, as_json: bool) -> int:
    """Show which projects have a lead."""
    return _up(only, False, as_json) if fix else _status(only, as_json)


def _only_the_owner() -> None:
    if arguments.in_run():
        raise Refusal(
            "An agent cannot start or stop leads. Ask the owner with `crux need`.", "forbidden"
        )


def _up(only: Sequence[str], dry_run: bool, as_json: bool) -> int:
    _only_the_owner()
    started_daemon = remote_url() and not dry_run and ensure_daemon()
    if started_daemon and not units.DAEMON.serves(paths.state_dir()):
        output.say("Warning: this host's daemon exits when idle. `cruxd service install` keeps it.")
    steps = _each(only, lambda swarm, slug: swarm.up(slug, dry_run=dry_run))
    return _report(steps, dry_run, as_json)


def _each(only: Sequence[str], step: "Callable[[Swarm, str], Step]") -> "list[Step]":
    from cruxd.config import load_config
    from cruxd.host.leads.swarm import surveyed

    with surveyed(paths.writable_state_dir(), load_config(), api.ask) as swarm:
        return [step(swarm, slug) for slug in dict.fromkeys(only) or swarm.slugs]


def _report(steps: "list[Step]", dry_run: bool, as_json: bool) -> int:
    rows = [
        (s.project, f"would {s.action}" if dry_run else _DONE[s.action], s.reason) for s in steps
    ]
    text = _table(("PROJECT", "RESULT", "REASON"), rows, steps)
    output.emit(as_json, [step._asdict() for step in steps], text)
    return 2 if any(step.action == "refuse" for step in steps) else 0


def _status(only: Sequence[str], as_json: bool) -> int:
    steps = _each(only, lambda swarm, slug: swarm.status(slug))
    for step in steps:
        if step.reason == "unknown":
            raise Refusal(f"{step.project}: {step.detail}", "not_found")
    states = [{"project": s.project, "state": s.reason, "detail": s.detail} for s in steps]
    text = _table(("PROJECT", "LEAD"), [(s.project, s.reason) for s in steps], steps)
    output.emit(as_json, states, text)
    if not as_json and any(step.action == "start" for step in steps):
        output.say("`cruxd leads --fix` starts the ones that are uncovered or down.")
    return 0


def _table(header: tuple[str, ...], rows: Sequence[Sequence[str]], steps: "list[Step]") -> str:
    """The details come after the table has been cut to the terminal, since they hold the fix."""
    empty = "There are no projects yet. Run `cruxd init` in a repo."
    head, *lines = output.table(header, rows, empty).split("\n")
    width = max(map(len, (head, *lines)))
    detailed = (f"{line:<{width}}  {step.detail}" for line, step in zip(lines, steps, strict=True))
    return "\n".join((head, *detailed))
