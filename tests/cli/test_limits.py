"""What is too large or too deep is refused within a cap on memory and on CPU time."""

import http.client
import json
import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import closing
from functools import partial

import psutil
import pytest

from cruxd.system import paths
from cruxd.system.json_store import JsonStore

MB = 1 << 20


def cap(pid=0, memory=300 * MB, seconds=10):
    resource.prlimit(pid, resource.RLIMIT_AS, (memory, memory))
    resource.prlimit(pid, resource.RLIMIT_CPU, (seconds, seconds))


def cap_daemon(world, more=200 * MB):
    """With one arena, as glibc would set 64 MB of addresses aside for each thread."""
    world.env["MALLOC_ARENA_MAX"] = "1"
    world.crux("unpause")
    daemon = psutil.Process(world.daemon().pid)
    cap(daemon.pid, daemon.memory_info().vms + more, 20)
    return daemon.pid


def gigabytes(path):
    path.touch()
    os.truncate(path, 4 << 30)


def test_an_endless_brief_or_post(world):
    gigabytes(world.cwd / "huge.md")
    assert "huge.md" in world.refused("spawn", "--from", ".", preexec_fn=cap)
    for command in (["spawn", 1, "--brief", "-"], ["push", "-"], ["activity", "-"]):
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
            child = world.start(*command, stdin=endless.stdout, preexec_fn=cap)
            assert "1 MB" in child.communicate()[1] and child.returncode == 2


TOML = {
    "size": ("# x\n" * MB, "1 MB"),
    "arrays": ("a = " + "[" * 900_000, "nested too deeply"),
    "tables": ("a = " + "{a = " * 200_000, "nested too deeply"),
    "dotted key": ("a." * 400_000 + "a = 1", "nested too deeply"),
    "dotted header": ("[" + '\'a\' . "\\"".' * 50_000 + "a]", "nested too deeply"),
    "digits": ("a = " + "9" * 900_000, "not valid TOML"),
    "many keys": ("".join(f"k{number} = 1\n" for number in range(80_000)), "unknown key k0"),
    "long key": ("k" * 900_000 + " = 1", "unknown key kkk"),
}


@pytest.mark.parametrize(("text", "cause"), TOML.values(), ids=TOML)
def test_a_config(world, text, cause):
    (world.config_dir / "config.toml").write_text(text)
    message = world.refused("daemon", preexec_fn=partial(cap, memory=400 * MB))
    assert cause in message[:500] and len(message) < 500


def test_request_bodies(world):
    pid = cap_daemon(world)
    bodies = {
        "text": ("/api/items", json.dumps({"project": "web", "text": "é" * 600_000}), "1 MB"),
        "size": ("/api/items", " " * 14 * MB, "too large"),
        "depth": ("/api/items", '{"text":' + "[" * 40_000, "one JSON object"),
        "digits": ("/api/items", '{"text":' + "9" * 50_000 + "}", "one JSON object"),
        "width": ("/api/items", '{"text":[' + "[]," * 4 * MB + "0]}", "too large"),
        "faults": ("/api/items/open", '{"items":[' + '"",' * 4 * MB + "0]}", "too large"),
    }
    said = {}
    for name, (path, body, _) in bodies.items():
        with closing(http.client.HTTPConnection("cruxd")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(paths.socket_address(world.state))
            connection.request("POST", path, body)
            said[name] = json.load(connection.getresponse())["error"]
    assert all(bodies[name][2] in said[name] for name in bodies), said
    assert world.api("POST", "/api/items", project="web", text='\x7f"[,' * (MB // 4))["id"] == 1
    assert world.daemon().pid == pid


@pytest.mark.parametrize(
    "content", [None, "[" * MB, '{"a":[' + "[]," * 2 * MB + "0]}"], ids=["size", "depth", "width"]
)
def test_a_tombstone_store_hides_no_death_and_blocks_no_cancel(world, content):
    pid, store = cap_daemon(world), world.config_dir / "cancelled.json"
    rows = [world.running(world.spawn("hang()")) for _ in range(2)]
    store.write_text(content) if content else gigabytes(store)
    os.kill(rows[0]["pid"], signal.SIGKILL)
    assert world.wait(1)["ending"] == "died"
    assert world.json("cancel", 2, "--note", "-" * 100_000)["ending"] == "cancelled"
    assert world.daemon().pid == pid


def test_a_store_never_grows_past_what_can_be_read(tmp_path):
    store = JsonStore(tmp_path / "store")
    with store.edit() as entries:
        entries["kept"] = 1
    with pytest.raises(OSError, match="4 MB"), store.edit() as entries:
        entries["more"] = "x" * 4 * MB
    assert store.read() == {"kept": 1}


def test_a_result_past_64_mb_is_partial(world):
    pid = cap_daemon(world)
    item = world.spawn(
        """print('{"type":"result","is_error":false,"result":"Start', end='')""",
        f"for _ in range(256): print('x' * {MB}, end='')",
        """print('End"}')""",
    )
    outcome = world.wait(item)
    (world.state / "runs/delivered" / outcome["run"] / "stdout").unlink(missing_ok=True)
    assert (outcome["ending"], outcome["partial"]) == ("unreadable", True)
    assert outcome["report"].startswith("Start") and world.daemon().pid == pid


ODD_TEXTS = r"""
from cruxd.protocol.runs import notes
from cruxd.contract.outcome import Outcome
from cruxd.system import text, toml

pieces = "\x1b \x1b[ \x1b] \x9b \r \ud800 ` ``` ~~~ \n``` ; ! . .a .' .\" \\\""
for piece in (*pieces.split(" "), " ", "\n"):
    for start in ("", "\x1b[", "\x1b]", "\x1b", "```", '."'):
        odd = start + piece * (2**20 // len(piece))
        assert "\x1b" not in text.clean(odd) and len(text.one_line(odd)) <= 120
        if start in ("", "```"):
            died = Outcome(run="r", ending="died", cause="error")
            notes.note(died.model_copy(update={"report": odd, "error": odd}))
        if start in ("", '."'):
            toml._DEEP_KEY.search(odd)
"""


def test_odd_texts_of_a_megabyte_take_linear_time():
    """A quadratic pass over any one of them would take many minutes."""
    subprocess.run(
        [sys.executable, "-c", ODD_TEXTS], check=True, preexec_fn=partial(cap, seconds=60)
    )
