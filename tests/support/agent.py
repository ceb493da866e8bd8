"""A scripted stand-in for `claude -p`.

It runs the Python file given as its first argument, or else the lines of its brief that start
with `>>> `. With neither, it reports. The names defined here are the script's to use.
"""

import json
import os
import signal  # noqa: F401
import subprocess
import sys
import time
from pathlib import Path

brief = sys.stdin.read()
item = os.environ.get("CRUX_ITEM")
resumed = "--resume" in sys.argv
session = sys.argv[sys.argv.index("--resume" if resumed else "--session-id") + 1]
home = Path.home()


def result(**fields):
    usual = {"is_error": False, "subtype": "success", "num_turns": 1, "total_cost_usd": 0.01}
    print(json.dumps({"session_id": session, **usual, **fields, "type": "result"}), flush=True)


def report(text="All done.", **fields):
    result(result=text, **fields)


def fail(text, **fields):
    result(result=text, is_error=True, **fields)
    sys.exit(1)


def crux(*args):
    return subprocess.run(["crux", *map(str, args)], capture_output=True, text=True)


def sh(command):
    subprocess.run(command, shell=True, check=True, stdout=sys.stderr)


def mark(name, text=""):
    """Tells the test that the agent has come this far."""
    (home / f".{name}").write_text(str(text))
    (home / f".{name}").rename(home / name)


def until(name):
    """Waits for the test to create a file in HOME."""
    while not (home / name).exists():
        time.sleep(0.01)


def hang():
    time.sleep(600)


if sys.argv[1].endswith(".py"):
    exec(Path(sys.argv[1]).read_text())
else:
    exec("\n".join(x[4:] for x in brief.splitlines() if x.startswith(">>> ")) or "report()")
