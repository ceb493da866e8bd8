"""`mcp`. The SDK is slow to import, so the server itself is in server.py."""

import click


@click.command()
def mcp() -> None:
    """Serve cruxd's commands to an MCP client, on stdio.

    \b
    To add it to Claude Code:
      claude mcp add crux -- cruxd mcp
    """
    import anyio

    from cruxd.cli.mcp.server import serve

    anyio.run(serve)
