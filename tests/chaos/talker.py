"""A worker that calls its hook and keeps a transcript as claude does, and may die at any step.

It writes each word in the ledger at the moment when a model would really have read it.
"""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path


def option(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else None


session = option("--resume") or option("--session-id")
hooks = json.loads(Path(option("--settings")).read_text())["hooks"]["PostToolBatch"]
folder = Path.home() / ".claude/projects" / re.sub("[^a-zA-Z0-9]", "-", os.getcwd())
folder.mkdir(parents=True, exist_ok=True)


def append(path, line):
    with open(path, "a") as file:
        file.write(f"{line}\n")


def step():
    time.sleep(random.choice([0, 0.02, 0.1]))
    if random.random() < 0.04:
        os.kill(os.getpid(), signal.SIGKILL)


def record(**entry):
    step()
    entry["timestamp"] = datetime.now(UTC).isoformat(timespec="milliseconds")
    append(folder / f"{session}.jsonl", json.dumps(entry, separators=(",", ":")))


def ask_model(news):
    step()
    append(
        Path(os.environ["HEARD"], os.environ["CRUX_ITEM"]), " ".join(re.findall(r"word-\w+", news))
    )
    record(type="assistant", message={"model": "scripted", "content": []})


ask_model(sys.stdin.read())
for _ in range(random.randint(0, 6)):
    step()
    event = b'{"hook_event_name":"PostToolBatch"}'
    said = subprocess.check_output(["/bin/sh", "-c", hooks[0]["hooks"][0]["command"]], input=event)
    context = json.loads(said)["hookSpecificOutput"]["additionalContext"] if said else ""
    if context:
        record(attachment={"type": "hook_additional_context", "content": [context]})
    ask_model(context)
step()
print('{"is_error":false,"result":"Done.","type":"result"}')
