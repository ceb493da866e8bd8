"""Talking to the real claude, in its sandbox and in a real repo, against the scripted API."""

import base64
import json
import os
import pty
import re
import select
import shlex
import signal

import pytest

from cruxd.agents import registry
from cruxd.system.sandbox import bubblewrap
from tests.support.real_claude import bash
from tests.support.repos import git, make_repo
from tests.support.world import AGENT, script, until

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="  # noqa: E501


@pytest.fixture
def tree(world, mock):
    """The worktree that thread 1 will have. Its worker is confined wherever that is possible."""
    make_repo(world.cwd)
    world.configure(worker={"sandbox": not bubblewrap.trouble(), "allow": ["Bash"]})
    return world.state / "worktrees/web/1"


def held_until(name, then="true"):
    return bash(f"until [ -e {name} ]; do sleep 0.05; done; {then}")


def sent(mock):
    """The conversation in each request of an agent, as text."""
    return [json.dumps(r["body"]["messages"]) for r in mock.requests if r["agent"]]


def states(world):
    return [post["message"] for post in world.json("show", 1)["activities"] if post["message"]]


def say_and_wait_for_the_inbox(world, *arguments):
    said = world.json("say", 1, *arguments)
    until(lambda: [*world.state.glob(f"runs/open/*/inbox/{said['message']:012}-*")])
    return said


def test_a_message_and_its_image_reach_the_model_after_the_next_tool_call(world, mock, tree):
    own = {"type": "command", "command": "echo ran >>own-hook"}
    given = json.dumps({"hooks": {"PostToolBatch": [{"hooks": [own]}]}})
    world.configure(worker={"command": [*world.config["worker"]["command"], "--settings", given]})
    (world.home / "a shot.png").write_bytes(base64.b64decode(PIXEL))
    (world.home / "crash.log").write_text("Segfault in paint()")
    mock.load([held_until("go", "false"), held_until("on")])
    world.crux("spawn", "--new", "Paint it.", "--attach", "~/crash.log")
    until(lambda: world.json("ps")[0]["doing"])
    assert re.search(r"claude-\S+ +~?\$\S+ +Paint it. · Bash\(until", world.crux("ps").stdout)

    text = 'Use "blue", 100% \\n $HOME `id` ☃'
    say_and_wait_for_the_inbox(world, text, "--attach", "~/a shot.png")
    assert states(world) == ["waiting"]
    (tree / "go").touch()
    until(lambda: states(world) == ["heard"])
    first, second = sent(mock)
    assert "blue" not in first and json.dumps(text)[1:-1] in second

    reads = [{"tool": ("Read", {"file_path": p})} for p in re.findall(r"to read: (.+?)\\n", second)]
    mock.load([*reads, {"text": "Painted."}])
    (tree / "on").touch()
    outcome = world.wait(1)
    assert outcome["report"] == "Painted." and not world.json("ps")
    assert "Segfault" in sent(mock)[-1] and '"image/png"' in sent(mock)[-1]
    assert sent(mock)[-1].count("100%") == 1
    assert git(tree, "status", "--porcelain").split()[1::2] == ["go", "on", "own-hook"]


def test_a_subagent_does_not_take_it_and_a_long_one_arrives_whole(world, mock, tree):
    task = {"description": "Look", "prompt": "Look.", "run_in_background": False}
    steps = [{"tool": ("Agent", task)}, held_until("go"), {"text": "Looked."}]
    mock.load([*steps, bash("true"), bash("true"), {"text": "Done."}])
    world.crux("spawn", "--new", "Paint it.")
    until(lambda: len(sent(mock)) == 2)
    say_and_wait_for_the_inbox(world, "x" * 9000 + "§" * 3000 + " THE END")
    until(lambda: len([*world.state.glob("runs/open/*/inbox/0*")]) == 3)
    (tree / "go").touch()
    assert world.wait(1)["report"] == "Done." and states(world) == ["heard"]
    subagent, after, last = sent(mock)[2], sent(mock)[3], sent(mock)[-1]
    assert "xxx" not in subagent and "x" * 4500 in after
    assert last.count("x" * 4500) == 2 and last.count("\\u00a7") == 3000 and "THE END" in last


def test_a_kill_before_the_model_has_answered_repeats_the_message(world, mock, tree):
    mock.load([held_until("go"), {"fault": "hang"}])
    world.crux("spawn", "--new", "Paint it.")
    until(lambda: sent(mock))
    say_and_wait_for_the_inbox(world, "Use blue.")
    (tree / "go").touch()
    until(lambda: len(sent(mock)) == 2)  # The hook has passed it on, and no answer has come.
    mock.load([{"text": "Blue it is."}])
    os.kill(world.running(1)["pid"], signal.SIGKILL)
    until(lambda: world.endings(1) == ["died", "reported"])
    assert "Use blue." in json.dumps(mock.requests[-1]["body"]["messages"][-2:])
    assert states(world) == ["heard"]


def test_now_interrupts_and_an_expired_conversation_starts_afresh(world, mock, tree):
    mock.load([held_until("never"), {"text": "Stopped, and painted it blue."}])
    world.crux("spawn", "--new", "Paint the shed.")
    until(lambda: world.json("ps")[0]["doing"])
    assert "being stopped" in world.crux("say", 1, "Use blue.", "--now").stdout
    assert world.wait(1)["ending"] == "reported" and world.endings(1) == ["cancelled", "reported"]
    assert "never" in sent(mock)[-1] and "Use blue." in sent(mock)[-1]

    for transcript in world.home.glob(".claude/projects/*/*.jsonl"):
        transcript.unlink()
    mock.load([{"text": "Red now."}])
    world.crux("say", 1, "Now red.")
    outcome = world.wait(1)
    assert outcome["afresh"] and world.endings(1) == ["cancelled", "reported", "reported"]
    [fresh] = sent(mock)
    for part in ("Paint the shed.", "Use blue.", "painted it blue", "crux/1", "Now red."):
        assert part in fresh


def test_a_slash_command_expands_and_a_dev_server_shows_in_ps(world, mock, tree):
    (world.cwd / ".claude/commands").mkdir(parents=True)
    (world.cwd / ".claude/commands/fix.md").write_text("Mend <$ARGUMENTS> with care.")
    git(world.cwd, "add", "-f", "."), git(world.cwd, "commit", "-m", "Add a command")
    server = bash("until [ -e go ]; do sleep 0.05; done", run_in_background=True)
    mock.load([server, {"text": "Mended."}])
    world.crux("spawn", "--new", "/fix the door")
    until(lambda: world.json("ps")[0]["lingering"])
    assert "waiting for a background task" in world.crux("ps").stdout
    (tree / "go").touch()
    assert world.wait(1)["ending"] == "reported"
    request = next(r["body"] for r in mock.requests if r["agent"])
    assert "Mend <the door> with care." in json.dumps(request["messages"])
    assert "stop every server" in json.dumps(request["system"])

    mock.load([{"text": "Mended again."}])
    world.crux("activity", "--item", 1, "Mind the paint.")
    world.crux("spawn", 1, "--resume", "--brief", "-", input="/fix the gate")
    assert world.wait(1)["report"] == "Mended again." and "<the gate> with" in sent(mock)[0]
    assert "Mind the paint." in json.dumps(mock.requests[-1]["body"]["system"])

    for transcript in world.home.glob(".claude/projects/*/*.jsonl"):
        transcript.unlink()
    mock.load([{"text": "Afresh."}])
    world.crux("say", 1, "Oil it.")
    assert world.wait(1)["afresh"] and "Mend <the door> with care." in sent(mock)[0]
    system = json.dumps(mock.requests[-1]["body"]["system"])
    assert "Mended again." in system and "Oil it." in system


def test_a_takeover_holds_the_thread_and_its_cost_is_not_the_next_run_s(world, mock, tree):
    known = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["sk-ant-dummy"]},
        "projects": {str(path): {"hasTrustDialogAccepted": True} for path in (world.cwd, tree)},
    }
    (world.home / ".claude").mkdir()
    asks_nothing = {"permissions": {"defaultMode": "default", "allow": ["Bash"]}}
    (world.home / ".claude/settings.json").write_text(json.dumps(asks_nothing))
    (world.home / ".claude/.claude.json").write_text(json.dumps(known))
    mock.load([held_until("never")])
    world.crux("spawn", "--new", "Paint the shed.")
    until(lambda: world.json("ps")[0]["doing"])

    costly = {"input_tokens": 100_000, "output_tokens": 100_000}
    commit = bash("echo hi >mine && git add mine && git commit -qm Mine")
    mock.load([commit, {"text": "As you wish.", "usage": costly}])
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    session, screen = world.start("takeover", 1, env={"TERM": "xterm"}, **terminal), bytearray()

    def shows(word):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 1 << 16))
        return word.encode() in screen

    def enter(line):
        screen.clear()
        os.write(ours, line.encode())
        until(lambda: shows(line.split()[-1]))
        os.write(ours, b"\r")

    until(lambda: shows("shed."))
    assert world.endings(1) == ["cancelled"]
    assert "already" in world.refused("takeover", 1)
    assert "taken over" in world.refused("supervise", 1)
    enter("Commit something")
    until(lambda: shows("wish"))
    assert "Paint the shed." in sent(mock)[0]

    mock.load([{"text": "Going on."}])
    world.crux("say", 1, "Go on.")
    assert world.json("ps")[0]["why"] == "user has taken the thread over"
    enter("/exit")
    until(lambda: shows("resume") or session.poll() is not None)
    outcome = world.wait(1)
    assert outcome["report"] == "Going on." and "As you wish." in sent(mock)[0]
    assert outcome["cost_usd"] < 0.1 < outcome["total_cost_usd"]
    assert git(world.cwd, "log", "-1", "--format=%s", "crux/1") == "Mine"
    os.close(ours), os.close(theirs)


def test_a_takeover_that_is_killed_gives_the_thread_back(world):
    waits = '[ "$1" = --resume ] && exec sleep 600'
    (world.home / "agent").write_text(f'#!/bin/sh\n{waits}\nexec {shlex.join(AGENT)} "$@"')
    (world.home / "agent").chmod(0o755)
    world.configure(worker={"command": [str(world.home / "agent")]})
    world.wait(world.spawn("report()"))
    session = world.start("takeover", 1)
    assert "is yours" in session.stderr.readline()
    world.crux("say", 1, script("report('Back.')"))
    world.crux("daemon", "--restart")
    assert "taken the thread over" in world.crux("ps").stdout
    session.kill()
    assert world.wait(1)["report"] == "Back."


@pytest.mark.skipif(bool(bubblewrap.trouble()), reason="no sandbox can be made here")
def test_a_takeover_s_sandbox_has_no_forge_s_token_and_no_way_to_post(world):
    make_repo(world.cwd)
    probe = f'echo "[$TEA] [$MINE]"; {world.state}/bin/crux show 1; exit'
    agent = world.home / "agent"
    report = shlex.join(["echo", registry.DEFAULT.example_output("Done.")])
    agent.write_text(f'#!/bin/sh\nif [ "$1" = --resume ]; then {probe}; fi\n{report}')
    agent.chmod(0o755)
    other = {"forge": "gitea", "forge_token": "TEA"}
    world.configure(worker={"command": [str(agent)], "sandbox": True}, projects={"other": other})
    world.wait(world.spawn("report()"))
    said, complained = world.start("takeover", 1, env={"TEA": "tea", "MINE": "mine"}).communicate()
    assert "Traceback" not in complained and "outside" in complained
    assert "[] [mine]" in said


def test_a_program_with_no_hook_and_no_memory_hears_at_its_end_and_is_told_the_past(world):
    program = "cat >~/brief; until [ -e ~/go ]; do sleep 0.02; done; echo Report $CRUX_RUN"
    world.configure(clis={"plain": {"protocol": "text", "command": ["sh", "-c", program]}})
    first = world.json("spawn", "--new", "Paint the shed.", "--cli", "plain")["run"]
    world.running(1)
    assert world.json("say", 1, "Use blue.")["delivery"] == "after_turn"
    (world.home / "go").touch()
    until(lambda: states(world) == ["heard"])
    assert world.json("say", 1, "Now red.")["delivery"] == "started"
    assert world.wait(1)["ending"] == "reported"
    brief = (world.home / "brief").read_text()
    for part in ("Paint the shed.", f"Report {first}", "Use blue.", "Now red."):
        assert brief.count(part) == 1


def test_ps_watch_prints_each_change(world):
    world.crux("pause")
    watcher = world.start("ps", "--watch", "--json")
    assert watcher.stdout.readline() == "[]\n"
    world.spawn()
    assert json.loads(watcher.stdout.readline())[0]["state"] == "queued"
