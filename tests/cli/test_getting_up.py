"""The real Claude Code CLI gets up again, in the sandbox and under the default limits."""

import json
import os
import signal

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support.real_claude import bash
from tests.support.repos import make_repo
from tests.support.world import until


@pytest.fixture(autouse=True)
def defaults(world):
    make_repo(world.cwd)
    world.config["limits"] = {}
    world.configure(worker={"sandbox": bubblewrap.trouble() is None, "allow": ["Bash(sleep:*)"]})


def test_a_killed_worker_goes_on_in_its_conversation(world, mock):
    mock.load([bash("sleep 300"), {"text": "Up again."}])
    item = world.json("spawn", "--new", "Take your time.")["item"]
    until(lambda: ["sleep", "300"] in world.command_lines(), 60)
    until(lambda: any("sleep 300" in path.read_text() for path in world.home.rglob("*.jsonl")))
    os.kill(world.running(item)["pid"], signal.SIGKILL)
    until(lambda: world.endings(item) == ["died", "reported"], 60)
    asked = json.dumps(mock.requests[-1]["body"])
    assert "sleep 300" in asked and "cut short" in asked


@pytest.mark.parametrize(
    "step", [{"status": 529, "error": ("overloaded_error", "Overloaded")}, {"fault": "drop"}]
)
def test_a_passing_api_error_is_promised_a_resume(world, mock, step):
    mock.load([{"text": "Half of a"} | step])
    outcome = world.wait(world.json("spawn", "--new", "Try.")["item"])
    assert (outcome["cause"], outcome["resumes_in"]) == ("error", 20), outcome["note"]
