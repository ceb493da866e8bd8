"""`swarm assign`, `swarm nudge` and `swarm stop`."""

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.changes import routes

_agent = click.argument("agent")


@click.command()
@_agent
@click.argument("slug")
@arguments.actor
@arguments.as_json
def assign(agent: str, slug: str, actor: str | None, as_json: bool) -> None:
    """Give a change to an agent, and start its loop."""
    change = api.ask(routes.SWARM_ASSIGN, agent=agent, slug=slug, actor=actor)
    output.emit(as_json, change, f"{change['agent']} holds {slug} (#{change['item']}).")


@click.command()
@_agent
@click.argument("text")
@arguments.actor
@arguments.as_json
def nudge(agent: str, text: str, actor: str | None, as_json: bool) -> None:
    """Send an agent a message. TEXT may be -, for stdin."""
    sent = api.ask(routes.SWARM_NUDGE, agent=agent, text=arguments.text_or_stdin(text), actor=actor)
    when = ", who is busy and hears it at its next tool call" * (sent["state"] == "busy")
    again = f"{sent['name']} has just been sent the same words, so they were not sent again."
    output.emit(as_json, sent, again if sent["repeated"] else f"Sent to {sent['name']}{when}.")


@click.command()
@_agent
@arguments.actor
@arguments.as_json
def stop(agent: str, actor: str | None, as_json: bool) -> None:
    """Stop an agent's turn and its loop."""
    stopped = api.ask(routes.SWARM_STOP, agent=agent, actor=actor)
    name, slug = stopped["name"], stopped["claim"]
    kept = f" It still holds {slug}: `cruxd swarm assign {name} {slug}` starts it again."
    output.emit(as_json, stopped, f"Stopped {name}.{kept if slug else ''}")


COMMANDS = (assign, nudge, stop)
