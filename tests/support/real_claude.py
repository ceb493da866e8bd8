"""The real Claude Code CLI, pinned from npm, and aimed at a scripted API on loopback."""

from tests.support import npm
from tests.support.mock_api import Mock

VERSION = "2.1.358"


def installed():
    return npm.installed("claude", "@anthropic-ai/claude-code", VERSION)


def bash(command, **more):
    return {"tool": ("Bash", {"command": command, "description": "Run it", **more})}


def aimed_at(mock):
    """The variables that keep claude to the mock."""
    return {
        "ANTHROPIC_API_KEY": "sk-ant-dummy",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{mock.server_port}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
    }


def use(world):
    """Makes it the world's worker, and returns the mock, to `load` with steps."""
    command = installed()
    mock = Mock([{"text": "Nothing was scripted."}], port=0)
    env = {"CLAUDE_CONFIG_DIR": str(world.home / ".claude"), **aimed_at(mock)}
    world.configure(worker={"command": [str(command)], "env": env})
    return mock
