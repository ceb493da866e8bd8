"""`allow`: grant a thread the hosts and the tools that it was denied."""

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.sandbox import routes


@click.command()
@arguments.item
@click.option("--host", "hosts", multiple=True, help="Grant only this host, such as example.org.")
@click.option(
    "--tool", "tools", multiple=True, help="Grant only this tool. mcp__NAME grants an MCP server."
)
@click.option("--always", is_flag=True, help="Grant them to the whole project, in config.toml.")
@arguments.actor
@arguments.as_json
def allow(item: int, always: bool, as_json: bool, **given: object) -> None:
    """Grant the hosts and tools that a worker was denied, and resume it."""
    granted = api.ask(routes.ALLOW, item=item, always=always, **given, **api.errand())
    names = ", ".join([*granted["hosts"], *granted["tools"]])
    scope = granted["project"] if always else f"#{item}"
    output.emit(as_json, granted, f"Allowed for {scope}: {names}. #{item} goes on.")
