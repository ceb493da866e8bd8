"""`cruxd mcp`, from the SDK's client and from the real Claude Code CLI."""

import json

import jsonschema
import pytest
from mcp import Client, StdioServerParameters

from cruxd.protocol.catalog import operations
from tests.support.leads import tool_results
from tests.support.world import BIN


@pytest.mark.anyio
async def test_every_tool_is_offered_and_a_refusal_is_a_readable_result(world):
    server = StdioServerParameters(command=str(BIN / "cruxd"), args=["mcp"], env=world.env)
    async with Client(server) as client:

        async def call(tool, failing=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == failing, result
            return result.content[0].text if failing else json.loads(result.content[0].text)

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert sorted(tools) == sorted(op.tool for op in operations() if op.tool)
        assert {"push", "done", "spawn", "swarm_status"} <= set(tools)
        assert not [name for name in tools if "grant" in name]
        assert tools["push"].input_schema["required"] == ["project", "text"]

        assert (await call("push", project="web", text="Café & \x1b[31mmore?"))["id"] == 1
        assert (await call("show", item=1))["text"] == "Café & more?"
        assert [row["id"] for row in await call("list", search="more", before=None)] == [1]
        await call("need", item=1, kind="secret", question="Put the key in .env.")
        assert (await call("answer", item=1, text="hunter2"))["kind"] == "secret"
        await call("done", item=1, drop=True)
        assert "reopen" in await call("accept", failing=True, item=1)
        assert "item" in await call("show", failing=True, item="one")
        world.crux("change", "add", "login", "Add a login.")
        assert (await call("show", item="login"))["id"] == 2
        # A model keeps to a tool's schema, so that must admit a slug too.
        for tool, fields in (("show", {"item": "login"}), ("spawn", {"after": ["login", 1]})):
            jsonschema.validate(fields, tools[tool].input_schema)
        assert "no such tool" in await call("nope", failing=True)


def test_the_real_cli_calls_it_inside_a_run_with_that_runs_token(world, mock):
    config = world.home / "mcp.json"
    config.write_text(json.dumps({"mcpServers": {"crux": {"command": "crux", "args": ["mcp"]}}}))
    command = [*world.config["worker"]["command"], f"--mcp-config={config}"]
    world.configure(worker={"command": command})
    mock.load(
        [
            {"tool": ("mcp__crux__activity", {"text": "Half way.", "actor": "lead-web"})},
            {"tool": ("mcp__crux__show", {"item": 1})},
            {"tool": ("mcp__crux__show", {"item": 2})},
            {"text": "Finished."},
        ]
    )
    assert world.json("supervise", "--new", "Use the tools.")["denied"] == []
    posted, shown, other = tool_results(mock)
    assert not posted[0] and "Half way." in shown[1]
    assert other[0] and "its own thread" in other[1]
    offered = json.dumps(mock.requests[-1]["body"])
    assert "mcp__crux__need" in offered and "mcp__crux__done" not in offered
    notes = [a for a in world.json("show", 1)["activities"] if a["type"] == "note"]
    assert [(note["actor"], note["text"]) for note in notes] == [("worker-1", "Half way.")]
