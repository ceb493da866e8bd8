"""The MCP server: a tool for each operation that names one, carried out through the HTTP API."""

import inspect
import json
from contextlib import suppress

from anyio.to_thread import run_sync
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from cruxd import __version__
from cruxd.cli.common import api, arguments
from cruxd.cli.threads.commands import send_answer
from cruxd.protocol.accounts.routes import WHO_AM_I
from cruxd.protocol.base import Operation, parse
from cruxd.protocol.catalog import operations
from cruxd.protocol.threads.operations import Answer
from cruxd.system.errors import Refusal, Unreachable

TOOLS = {operation.tool: operation for operation in operations() if operation.tool}

_INSTRUCTIONS = (
    "cruxd runs headless coding agents on threads. `item` is a thread's number, and `project` a "
    "slug from `projects`. `spawn` returns at once; `show` has the report when the worker ends."
)


async def serve() -> None:
    server = Server(
        "crux",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
    )
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


async def _list_tools(_context: object, _params: object) -> types.ListToolsResult:
    role = await run_sync(_role, abandon_on_cancel=True)
    tools = [
        types.Tool(
            name=name,
            description=inspect.getdoc(operation),
            input_schema=operation.model_json_schema(),
            annotations=types.ToolAnnotations(read_only_hint=not operation.writes()),
        )
        for name, operation in TOOLS.items()
        if role in operation.roles
    ]
    return types.ListToolsResult(tools=tools)


def _role() -> str:
    """The role to list tools for. A client asks only once, so in doubt it gets a user's tools."""
    with suppress(Refusal, Unreachable):
        if arguments.in_run():
            return api.ask(WHO_AM_I)["role"]
    return "user"


async def _call_tool(_context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
    """A refusal is a result, and not a protocol error, so that the model reads the fix."""
    try:
        if call.name not in TOOLS:
            raise Refusal(f"There is no such tool. There are: {', '.join(TOOLS)}.")
        op = parse(TOOLS[call.name], call.arguments or {})
        reply = await run_sync(_perform, op, abandon_on_cancel=True)
        text, failed = json.dumps(reply, ensure_ascii=False), False
    except (Refusal, Unreachable, OSError) as error:
        text, failed = str(error), True
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


def _perform(op: Operation) -> object:
    fields = op.model_dump(mode="json", exclude_unset=True)
    if isinstance(op, Answer):
        return send_answer(**fields)
    return api.ask(op.route, **fields)
