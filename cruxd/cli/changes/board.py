"""`board`, `grant` and `agent`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from cruxd.cli.changes.commands import role_option
from cruxd.cli.changes.listing import board_of, change_table
from cruxd.cli.common import api, arguments, output
from cruxd.cli.threads.named_projects import warn_if_unknown
from cruxd.protocol.changes import routes
from cruxd.system import paths
from cruxd.system.text import span


def _roster(rows: list[routes.MemberReply]) -> str:
    cells = [
        (
            *(a["name"], a["project"], a["role"] or ("lead" if a["kind"] == "lead" else None)),
            *(a["model"] if a["native"] else "(outside)", a["state"], a["claim"]),
        )
        for a in rows
    ]
    header = ("AGENT", "PROJECT", "ROLE", "MODEL", "STATE", "CLAIM")
    return output.table(header, cells, "No agents. `cruxd agent add` adds one.")


def _grant(grant: routes.GrantReply) -> str:
    term = f"for {span(grant['until'] - time.time())}" if grant["until"] else "until it is revoked"
    return f"{grant['lead']} leads {grant['project']}, with {' and '.join(grant['scope'])}, {term}."


@click.command()
@arguments.only_projects
@arguments.as_json
def board(only: Sequence[str], as_json: bool) -> None:
    """Show the changes, their gates, the agents and the grants."""
    found = board_of(only)
    stopped = (f"The loop of {c['agent']} is stopped." for c in found["claims"] if not c["looping"])
    asked = [(f"#{d['item']}", d["actor"], d["question"]) for d in found["decisions"]]
    parts = (
        change_table(found),
        _roster(found["roster"]),
        "\n".join(stopped),
        output.table(("DECISION", "FROM", "QUESTION"), asked, ""),
        "\n".join(map(_grant, found["grants"])) or "No lead has a grant. `cruxd grant` gives one.",
    )
    output.emit(as_json, found, "\n\n".join(filter(None, parts)))


@click.command()
@click.argument("lead", required=False)
@click.option(
    "--scope", default="nudge", show_default=True, help="What to grant: nudge, or nudge,spawn."
)
@click.option(
    "--for",
    "seconds",
    type=arguments.DURATION,
    help="How long it lasts, such as 8h. By default, until it is revoked.",
)
@click.option("--revoke", is_flag=True, help="End LEAD's grant, or with no LEAD every grant.")
@click.option("--project", metavar="SLUG", help="The project. By default, the lead's own.")
@arguments.actor
@arguments.as_json
def grant(scope: str, seconds: float | None, revoke: bool, as_json: bool, **who: Any) -> None:
    """Let a lead and the coordinator direct a project's agents.

    With the scope `nudge`, the coordinator sends agents messages, and asks the lead to start
    their work and its reviews. With `nudge,spawn`, it starts those itself.
    """
    if revoke:
        ended = api.ask(routes.REVOKE_GRANT, **who)
        text = "\n".join(f"{g['lead']} no longer has a grant for {g['project']}." for g in ended)
        return output.emit(as_json, ended, text or "There was no such grant.")
    if not who["lead"]:
        raise click.UsageError("Name the lead, as in `cruxd grant lead-web`, or pass --revoke.")
    who["project"] = who["project"] or _local_project(who["lead"].removeprefix("lead-"))
    scopes = [word.strip() for word in scope.split(",")]
    given = api.ask(routes.GIVE_GRANT, scope=scopes, seconds=seconds, **who)
    return output.emit(as_json, given, _grant(given))


def _local_project(slug: str) -> str | None:
    """A grant may be a project's first use, before the server has heard of it."""
    from cruxd.host.setup import projects

    if slug in projects.known(paths.state_dir()):
        return slug
    here = projects.root_of(Path.cwd()).name.lower() == slug
    return slug if here and arguments.project_or_here(None) == slug else None


@click.group()
def agent() -> None:
    """Add, list and remove the agents that take on changes."""


@agent.command("add")
@click.argument("name")
@role_option
@click.option("--model", help="The agent's model. By default, the project's.")
@click.option(
    "--outside", is_flag=True, help="You run this agent yourself, and it reads `cruxd tail`."
)
@arguments.project
@arguments.actor
@arguments.as_json
def add_agent(project: str | None, as_json: bool, **fields: Any) -> None:
    """Add an agent, or change its role and model."""
    warn_if_unknown(project)
    added = api.ask(routes.ADD_AGENT, project=arguments.project_or_here(project), **fields)
    output.emit(as_json, added, f"{added['name']} is on the roster of {added['project']}.")


@agent.command("list")
@arguments.only_projects
@arguments.as_json
def list_agents(only: Sequence[str], as_json: bool) -> None:
    """List the agents."""
    roster = board_of(only)["roster"]
    output.emit(as_json, roster, _roster(roster))


@agent.command("remove")
@click.argument("name")
@arguments.actor
@arguments.as_json
def remove_agent(name: str, actor: str | None, as_json: bool) -> None:
    """Stop an agent, release its claim, and remove it."""
    removed = api.ask(routes.REMOVE_AGENT, agent=name, actor=actor)
    output.emit(as_json, removed, f"Removed {removed['name']}.")
