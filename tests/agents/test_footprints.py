"""A sandbox lets an agent reach its API, wherever the user has given the address."""

import json

import pytest

from cruxd.agents.interface import Request
from cruxd.agents.registry import AGENTS
from cruxd.agents.settings import Settings
from cruxd.contract import access
from tests.support import repos

URL = "http://localhost:4000/v1"
CLAUDE = json.dumps({"env": {"ANTHROPIC_BASE_URL": URL}})
OPENCODE = {"model": "own/m", "provider": {"own": {"options": {"baseURL": "{env:GATEWAY}"}}}}


def hosts(home, cli, files, command=("agent",)):
    repos.write(home, files)
    request = Request(
        Settings(command=[word.format(home=home) for word in command]),
        access.of_editor("worker", None),
        {"HOME": str(home), "GATEWAY": URL},
        *(str(home / "worktree"), str(home / "run"), None, None, 0),
        repo=str(home / "repo"),
    )
    return AGENTS[cli].footprint(request, AGENTS[cli].headless(request)).hosts


@pytest.mark.parametrize(
    ("cli", "files", "command"),
    [
        ("claude", {".claude/settings.json": CLAUDE.replace("localhost", "0.0.0.0")}, ["c"]),
        ("claude", {"repo/.claude/settings.local.json": CLAUDE}, ["c"]),
        ("claude", {"own.json": CLAUDE}, ["c", "--settings={home}/own.json"]),
        ("claude", {}, ["env", f"ANTHROPIC_BASE_URL={URL}", "c"]),
        ("claude", {"wrap": f'export ANTHROPIC_BASE_URL="{URL}"\nexec c'}, ["{home}/wrap"]),
        ("gemini", {".gemini/.env": f'export GOOGLE_GEMINI_BASE_URL="{URL}"\r\n'}, ["g"]),
        ("opencode", {".config/opencode/opencode.json": json.dumps(OPENCODE)}, ["o"]),
    ],
)
def test_a_gateway_on_loopback_is_allowed(tmp_path, cli, files, command):
    assert "localhost:4000" in hosts(tmp_path, cli, files, command)


def test_a_worktree_cannot_open_a_host(tmp_path):
    found = hosts(tmp_path, "claude", {"worktree/.claude/settings.json": CLAUDE})
    assert set(found) == {"api.anthropic.com:443"}
