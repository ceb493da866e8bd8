"""The MCP server: a tool for each operation that names one, carried out through the HTTP API."""

import inspect
import json
from contextlib import suppress
from typing import Any

from anyio.to_thread import run_sync
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from cruxd import __version__
from cruxd.cli.common import api, arguments
from cruxd.cli.messages import attaching
from cruxd.cli.messages import commands as messages
from cruxd.cli.threads.commands import send_answer
from cruxd.protocol.accounts.routes import WHO_AM_I
from cruxd.protocol.base import Operation, parse
from cruxd.protocol.catalog import operations
from cruxd.protocol.changes.names import THREAD_FIELDS
from cruxd.protocol.messages.operations import Say
from cruxd.protocol.threads.operations import Answer
from cruxd.system.errors import Refusal, Unreachable

TOOLS = {operation.tool: operation for operation in operations() if operation.tool}

_INSTRUCTIONS = (
    "cruxd runs headless coding agents on threads. `item` is a thread's number or a change's slug, "
    "and `project` a slug from `projects`. `spawn` returns at once; `show` has the report when the "
    "worker ends."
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
            input_schema=_schema(operation),
            annotations=types.ToolAnnotations(read_only_hint=not operation.writes()),
        )
        for name, operation in TOOLS.items()
        if role in operation.roles
    ]
    return types.ListToolsResult(tools=tools)


def _schema(operation: type[Operation]) -> dict[str, Any]:
    """This process turns slugs into numbers, and uploads the files that a client names by path."""
    schema = operation.model_json_schema()
    for name in schema["properties"].keys() & THREAD_FIELDS:
        _admit_slugs(schema["properties"][name])
    if attach := schema["properties"].get("attach"):
        attach |= {"items": {"type": "string"}, "description": "Paths of files for the worker."}
    return schema


def _admit_slugs(field: dict[str, Any]) -> None:
    if field.get("type") == "integer":
        del field["type"]
        field["anyOf"] = [{"type": "integer"}, {"type": "string"}]
        return
    for part in [*field.get("anyOf", ()), *filter(None, [field.get("items")])]:
        _admit_slugs(part)


def _files(given: object) -> list[str]:
    if not (isinstance(given, list) and all(isinstance(path, str) for path in given)):
        raise Refusal("attach must be a list of paths.", "invalid")
    return given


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
        fields = dict(call.arguments or {})
        files = (
            _files(fields.pop("attach", [])) if "attach" in TOOLS[call.name].model_fields else []
        )
        op = parse(TOOLS[call.name], await run_sync(_numbered, fields))
        reply = await run_sync(_perform, op, files, abandon_on_cancel=True)
        text, failed = json.dumps(reply, ensure_ascii=False), False
    except (Refusal, Unreachable, OSError) as error:
        text, failed = str(error), True
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


def _numbered(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, with a thread's number in place of each slug."""

    def number(value: object) -> object:
        with suppress(ValueError):  # `parse` then refuses it by name
            return arguments.item_number(value) if isinstance(value, str) else value
        return value

    named = {name: fields[name] for name in fields.keys() & THREAD_FIELDS}
    return fields | {
        name: list(map(number, given)) if isinstance(given, list) else number(given)
        for name, given in named.items()
    }


def _perform(op: Operation, files: list[str]) -> object:
    fields = op.model_dump(mode="json", exclude_unset=True)
    if isinstance(op, Answer):
        return send_answer(**fields)
    if isinstance(op, Say):
        return messages.send(**fields, attach=files)
    if files:
        fields["attach"] = attaching.upload(attaching.checked(files))
    return api.ask(op.route, **fields)
