"""The real Claude Code CLI, pinned from npm, and aimed at a scripted API on loopback."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cruxd.system.files import locked
from tests.support.mock_api import Mock

VERSION = "2.1.358"
_PREFIX = Path(__file__).parents[2] / ".cache" / f"claude-{VERSION}"


def installed():
    if not shutil.which("npm"):
        pytest.skip("npm is absent, so the pinned Claude Code CLI cannot be installed")
    _PREFIX.mkdir(parents=True, exist_ok=True)
    with locked(_PREFIX / "install.lock", patience=170):
        if not (_PREFIX / "installed").exists():
            install = ["npm", "install", "--silent", "--no-package-lock", "--prefix", _PREFIX]
            subprocess.run([*install, f"@anthropic-ai/claude-code@{VERSION}"], check=True)
            (_PREFIX / "installed").touch()
    return _PREFIX / "node_modules/.bin/claude"


def bash(command, **more):
    return {"tool": ("Bash", {"command": command, "description": "Run it", **more})}


def use(world):
    """Makes it the world's worker, and returns the mock, to `load` with steps."""
    command = installed()
    mock = Mock([{"text": "Nothing was scripted."}], port=0)
    env = {
        "CLAUDE_CONFIG_DIR": str(world.home / ".claude"),
        "ANTHROPIC_API_KEY": "sk-ant-dummy",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{mock.server_port}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
    }
    world.configure(worker={"command": [str(command)], "env": env})
    return mock
