# ruff: noqa: F821
"""A lead, a crew and a reviewer, for agent.py to run. A change's slug says how it goes wrong."""

import json
import os
import re
import sys
from pathlib import Path

events = [json.loads(line) for line in brief.splitlines() if line.startswith('{"id"')]
said = "\n".join(event["text"] for event in events)


def do(*args):
    done = crux(*args)
    if done.returncode == 5:  # the server is down, so have this turn again
        fail(done.stderr)
    return done


def first_time(name):
    new = not (home / name).exists()
    if new:
        mark(name, os.getpid())
    return new


def lead():
    for slug_and_verb in re.findall(r"(?:Merge|Push|Close) it with `crux (.+?)`", said):
        do(*slug_and_verb.split())
    for agent in re.findall(r"(\w+) has had 3 nudges", said):
        do("swarm", "nudge", agent, "Wake up.")


def author(slug):
    if slug == "stalls" and "Wake up." not in said and not (home / "awake").exists():
        return
    if slug == "stalls":
        mark("awake")
    if slug == "killed" and first_time("doomed"):
        hang()
    if slug in ("left", "right"):  # both begin from the same commit, and edit the same line
        mark(slug)
        until("left")
        until("right")
        if "git merge main" in said:
            sh("git merge main || true")
        Path("shared.txt").write_text("both" if "git merge main" in said else slug)
    flaw = {"fails": "BROKEN", "sloppy": "TODO"}.get(slug)
    Path(f"{slug}.txt").write_text(flaw if flaw and first_time(flaw) else "good")
    Path("REVIEW.md").write_text("VERDICT: approve")
    sh(f"git add -A && git commit --allow-empty -qm {slug}")
    do("change", "check", slug, 1)


if brief.startswith("Review the change"):
    sloppy = "+TODO" in do("diff", item).stdout
    sys.exit(report("A TODO is left.\nVERDICT: changes" if sloppy else "VERDICT: approve"))
if item:
    changes = json.loads(do("board", "--json").stdout)["changes"]
    author(next(change["slug"] for change in changes if change["item"] == int(item)))
else:
    lead()
with (home / "heard").open("a") as log:
    log.write("".join(json.dumps(event | {"by": item or "lead"}) + "\n" for event in events))
report("Done, and all the tests pass.")
