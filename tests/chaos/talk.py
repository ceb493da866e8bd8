"""Sends messages to threads at random moments, and checks that none is lost or falsely heard."""

import sys
import time
from pathlib import Path
from random import Random

_TALKER = [sys.executable, "-S", "-E", str(Path(__file__).with_name("talker.py"))]
_PATIENCE = 120


def project(root, home):
    """The configuration of the project in which these threads run."""
    heard, repo = root / "heard", home / "talk"
    heard.mkdir(exist_ok=True), repo.mkdir()
    return {
        "repo": str(repo),
        "command": _TALKER,
        "env": {"HEARD": str(heard)},
        "write": [str(heard)],
    }


def converse(fleet, seed):
    """Takes one thread through some messages. Returns how many were sent."""
    rng, words = Random(seed), []
    item = fleet.call("POST", "/api/runs", project="talk", new="Listen.")["item"]

    def send(how):
        words.append(f"word-{rng.getrandbits(48):x}")
        if how == "post":
            fleet.call("POST", "/api/activities", item=item, text=words[-1])
        else:
            fleet.call("POST", f"/api/items/{item}/messages", text=words[-1], now=how == "now")

    for how in rng.choices(["say", "now", "post", "cancel"], [8, 1, 1, 1], k=8):
        fleet.pause(rng.choice([0, 0.1, 0.5]) * rng.random())
        if how == "cancel":
            fleet.call("POST", f"/api/items/{item}/cancel", note="x")
        else:
            send(how)

    deadline = time.monotonic() + _PATIENCE
    while not fleet.faults:
        thread = fleet.call("GET", f"/api/items/{item}?limit=1000")
        shown = [
            (post["text"], post["message"]) for post in thread["activities"] if post["message"]
        ]
        ledger = fleet.root / "heard" / str(item)
        reached = ledger.read_text().split() if ledger.exists() else []
        waiting = [word for word, state in shown if state == "waiting"]
        if [word for word, _ in shown] != words:
            fleet.fault(f"#{item} message lost or doubled: sent {words}, and it shows {shown}")
        elif false := [word for word, state in shown if state == "heard" and word not in reached]:
            fleet.fault(f"#{item} message lost: {false} shows as heard, and reached no model")
        elif time.monotonic() > deadline:
            fleet.fault(
                f"#{item} message lost: {waiting} is still waiting, or its run has not ended"
            )
        elif not thread["run"] and not waiting:
            break
        elif not thread["run"]:  # A cancel or a death left them for the next run.
            send("say")
        fleet.pause(0.1)
    return len(words)
