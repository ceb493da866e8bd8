"""What tests of leads share: a scripted API for two conversations, and a private tmux."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from tests.support.world import until


def two_scripts(mock, *, lead, worker, once_told):
    """Answers each request from the script of whoever asks, however the two interleave.

    `once_told` is a cue, and the lead's further steps once it has heard that.
    """
    side_call, (cue, closing) = mock.next_step, once_told

    def next_step(path, body):
        if (step := side_call(path, body)).get("side"):
            return step
        said = json.dumps(body["messages"])
        script = worker if "You lead web" not in said else closing if cue in said else lead
        return script.pop(0) if script else {"text": "Nothing more to do."}

    mock.next_step = next_step


def tool_results(mock):
    """What each tool call of the latest conversation returned, as (failed, text)."""
    messages = [r for r in mock.requests if r["agent"]][-1]["body"]["messages"]
    blocks = [b for m in messages if isinstance(m["content"], list) for b in m["content"]]
    return [
        (block.get("is_error", False), json.dumps(block["content"]))
        for block in blocks
        if block["type"] == "tool_result"
    ]


def state_of(world, project="web"):
    return world.json("leads", "--project", project)[0]["state"]


def results(world, *args, **options):
    return {s["project"]: (s["action"], s["reason"]) for s in world.json(*args, **options)}


def settle(world):
    """Waits until no run is open."""
    until(lambda: not world.json("ps"), 90)


@contextmanager
def private_tmux(world):
    """Every `tmux` in this world goes to a server of its own, which ends with the world."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with tempfile.TemporaryDirectory() as sockets:  # a socket's path has to be short
        world.env |= {"TMUX_TMPDIR": sockets, "SHELL": "/bin/sh"}

        def tmux(*args):
            done = subprocess.run(["tmux", *args], env=world.env, capture_output=True, text=True)
            return done.stdout

        yield tmux
