"""Leads, played by the real Claude Code CLI."""

import json
import re
import shutil

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support.leads import private_tmux, results, settle, state_of, tool_results, two_scripts
from tests.support.real_claude import bash
from tests.support.repos import git, make_repo, write
from tests.support.world import until

TASK = 'Paint it.\n\n# Colour\nAsk first: it\'s "$COLOUR", `paint --all` or $(unknown).\n'
END_TURN = {"text": "Dealt with."}


@pytest.fixture(autouse=True)
def repo(world):
    world.configure(projects={"web": {"repo": world.cwd}})
    return make_repo(world.cwd, {"README.md": "The shed is grey.\n"})


def read(path):
    return {"tool": ("Read", {"file_path": str(path)})}


def heard(mock):
    return json.dumps([r for r in mock.requests if r["agent"]][-1]["body"]["messages"])


def turn(world, mock, text):
    before = mock.served
    world.crux("push", text)
    until(lambda: mock.served > before, 90)
    settle(world)
    return heard(mock)


def test_a_thread_goes_from_push_to_done_and_the_idle_swarm_costs_nothing(world, mock):
    lead = [
        bash("crux accept 1 --title 'Paint shed' --status 'briefing a worker'"),
        bash(f"crux spawn 1 --brief - <<'END'\n{TASK}END"),
        END_TURN,
    ]
    worker = [bash("crux need --item 1 --kind decide 'Red or blue?'"), {"text": "I asked."}]
    worker += [{"text": "Painted it blue."}]
    closing = [bash("crux done 1 --status 'painted blue'"), END_TURN]
    two_scripts(mock, lead=lead, worker=worker, once_told=("Painted it blue.", closing))

    assert results(world, "swarm", "up") == {"web": ("start", "uncovered")}
    assert state_of(world) == "covered" and mock.requests == []
    assert [p.pid for p in world.processes()] == [world.daemon().pid]

    world.crux("push", "Paint the shed.")
    until(lambda: world.endings(1), 90)
    assert [need["question"] for need in world.json("needs")] == ["Red or blue?"]
    world.crux("answer", 1, "Blue.")
    until(lambda: world.json("show", 1)["state"] == "done", 90)
    settle(world)

    thread = world.json("show", 1)
    assert (thread["title"], thread["status"]) == ("Paint shed", "painted blue")
    assert [(a["type"], a["actor"]) for a in thread["activities"]] == [
        *[("accepted", "lead-web"), ("spawned", "lead-web")],
        *[("need", "worker-1"), ("reported", "worker-1")],
        *[("answer", "user"), ("spawned", "supervisor"), ("reported", "worker-1")],
        ("done", "lead-web"),
    ]
    assert thread["activities"][1]["text"] == TASK
    assert heard(mock).count("You lead web") == 1 and "Paint the shed." in heard(mock)

    requests = len(mock.requests)
    world.crux("daemon", "--stop")
    world.crux("tail", "--once", "--interval", 1, "--topics", "decisions")  # a new one looks again
    assert world.json("ps") == [] and len(mock.requests) == requests
    assert [p.pid for p in world.processes()] == [world.daemon().pid]


def test_a_lead_reads_and_posts_and_cannot_edit_whatever_workers_may(world, mock, repo):
    world.configure(worker={"permission_mode": "acceptEdits", "allow": ["Bash", "Write"]})
    world.env["XDG_STATE_HOME"] = str(world.home / "it's (odd), [too]")
    world.state.mkdir(parents=True)  # the database is configured to stay there
    state = world.home / "it's (odd), [too]/crux"
    write(state, {"worktrees/web/7/work": "paint", "worktrees/api/8/work": "not its own"})
    world.crux("swarm", "up")
    allowed = [
        read(state / "worktrees/web/7/work"),
        read(repo / "README.md"),
        read(state / "leads/web.md"),
        bash("git log --oneline && grep -r shed README.md"),
        bash(f"crux activity --item 1 - <<'END'\n{TASK}END"),
        bash("crux activity --item 1 'Two\n\nparagraphs.'"),
        bash("crux list --json"),
    ]
    denied = [
        read(state / "worktrees/api/8/work"),
        {"tool": ("Write", {"file_path": str(repo / "new"), "content": "x"})},
        bash("echo red > README.md"),
        bash("sed -i s/grey/red/ README.md"),
        bash("crux show 1 > README.md"),
        bash("crux list && git commit --allow-empty -m Mine"),
        bash("git log --output=README.md"),
        {"tool": ("EnterWorktree", {"name": "mine"})},
        bash("crux tail"),
    ]
    mock.load([*allowed, *denied, END_TURN])
    assert "The shed is grey." in turn(world, mock, "What colour is the shed?")
    failures = [failed for failed, _ in tool_results(mock)]
    assert failures == [False] * len(allowed) + [True] * len(denied), tool_results(mock)
    assert [a["text"] for a in world.json("show", 1)["activities"]] == [TASK, "Two\n\nparagraphs."]
    assert git(repo, "status", "--short") == "" and git(repo, "log", "--format=%s") == "Start"


def test_an_edited_brief_is_heard_and_a_lost_conversation_starts_afresh(world, mock):
    mock.load([END_TURN])
    world.crux("swarm", "up")
    turn(world, mock, "The first.")
    (world.state / "leads/web.md").write_text("Answer in French.")
    conversation = turn(world, mock, "The second.")
    assert "The first." in conversation and "Answer in French." in conversation

    shutil.rmtree(world.home / ".claude/projects")
    conversation = turn(world, mock, "The third.")
    assert "The third." in conversation and "Answer in French." in conversation
    assert "The first." not in conversation
    assert state_of(world) == "covered"


@pytest.mark.parametrize("sandbox", [True, False])
def test_under_tmux_a_lead_parks_on_its_tail_and_is_woken_by_it(world, mock, repo, sandbox):
    answered = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["sk-ant-dummy"]},
        "projects": {str(repo): {"hasTrustDialogAccepted": not sandbox}},
    }
    lax = {"permissions": {"allow": ["Bash"] * sandbox}}
    write(world.home / ".claude", {".claude.json": json.dumps(answered)})
    write(world.home / ".claude", {"settings.json": json.dumps(lax)})
    if sandbox and (trouble := bubblewrap.trouble()):
        pytest.skip(trouble.partition("\n")[0])
    world.configure(worker={"sandbox": sandbox})
    start, stop = "tmux new -d -s {name} -c {repo} '{command}'", "tmux kill-session -t ={name}"
    world.configure(swarm={"backend": "exec", "exec": {"start": start, "stop": stop}})
    tail = "crux tail --project web --actor lead-web --topics items,activities,decisions"
    park = bash(f"{tail} --interval 3600 --once", run_in_background=True)
    mock.load([read(world.state / "leads/web.md"), park, END_TURN])
    with private_tmux(world) as tmux:
        world.crux("swarm", "up")
        until(lambda: mock.final_text and state_of(world) == "covered", 90)
        assert park["tool"][1]["command"] in tool_results(mock)[0][1]

        printed = re.search(r"/\S+\.output", heard(mock))[0]
        mock.load([park, read(printed), bash("crux accept 1"), END_TURN])
        world.crux("push", "Paint the shed.")
        until(lambda: mock.final_text, 90)
        assert "Paint the shed." in heard(mock) and world.json("show", 1)["state"] == "working"

        mock.load([bash("echo red > README.md"), {"text": "I cannot paint."}])
        tmux("resize-window", "-t", "lead-web", "-x", "131")
        until(lambda: "─" * 120 in tmux("capture-pane", "-p", "-t", "lead-web"))
        tmux("send-keys", "-t", "lead-web", "Do it yourself.")
        until(lambda: "Do it yourself." in tmux("capture-pane", "-p", "-t", "lead-web"))
        tmux("send-keys", "-t", "lead-web", "Enter")
        until(lambda: "I cannot paint." in tmux("capture-pane", "-p", "-t", "lead-web"))
        assert ("read-only file system" in heard(mock).lower()) == sandbox
        assert git(repo, "status", "--short") == ""
        assert results(world, "swarm", "down") == {"web": ("stop", "running")}
        until(lambda: [p.pid for p in world.processes()] == [world.daemon().pid])
    [transcript] = world.home.glob(".claude/projects/*/*.jsonl")
    assert "Paint the shed." in transcript.read_text() and "crux-lead" not in transcript.parent.name
