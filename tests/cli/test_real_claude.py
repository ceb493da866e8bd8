"""The real Claude Code CLI through `cruxd supervise`, under the default permissions."""

import json
import os
import signal

import pytest

from cruxd.config import Config, Worker
from cruxd.host.runs.starting.environment import of_caller
from tests.support.real_claude import bash
from tests.support.repos import git, make_repo


@pytest.fixture(autouse=True)
def repo(world):
    return make_repo(world.cwd)


def in_a_bash_call(world, mock):
    world.configure(worker={"allow": ["Bash(sh slow.sh)"]})
    (world.cwd / "slow.sh").write_text("setsid sleep 300 & touch ~/in-bash; sleep 300")
    mock.load([bash("sh slow.sh"), {"text": "Finished."}])
    supervisor = world.start("supervise", "--new", "Take your time.", "--json")
    world.marked("in-bash")
    return supervisor, world.running(1)


def test_it_edits_commits_and_is_reported(world, mock, repo):
    write = {"tool": ("Write", {"file_path": str(repo / "fix.txt"), "content": "fixed\n"})}
    mock.load([write, bash("git add fix.txt && git commit -m Fix"), {"text": "**Fixed** it."}])
    outcome = world.json("supervise", "--new", "Fix the café bug.")
    assert (outcome["ending"], outcome["report"]) == ("reported", "**Fixed** it.")
    assert (outcome["denied"], outcome["turns"], outcome["dirty"]) == ([], 3, False)
    assert git(repo, "show", "HEAD:fix.txt").strip() == "fixed"
    assert "Fix the café bug." in json.dumps(mock.requests[-1]["body"], ensure_ascii=False)
    assert list(world.home.glob(f".claude/projects/*/{outcome['session_id']}.jsonl"))


def test_it_raises_a_need_and_goes_on_with_the_answer(world, mock):
    mock.load([bash('crux need --item 1 --kind decide "Red or blue?"'), {"text": "I asked."}])
    first = world.json("supervise", "--new", "Paint it.")
    assert (first["ending"], first["blocked"], first["denied"]) == ("reported", True, [])
    assert [(n["actor"], n["question"]) for n in world.json("needs")] == [
        ("worker-1", "Red or blue?")
    ]
    mock.load([{"text": "Painted it blue."}])
    world.crux("answer", 1, "Ultramarine.")
    second = world.wait(1)
    assert (second["report"], second["session_id"]) == ("Painted it blue.", first["session_id"])
    heard = json.dumps(mock.requests[-1]["body"])
    assert "Paint it." in heard and "Ultramarine." in heard
    assert second["cost_usd"] == pytest.approx(first["cost_usd"] / 2)


def test_the_test_command_is_allowed_and_others_are_listed_as_denied(world, mock, repo):
    (repo / "check.sh").write_text("touch ~/tested")
    world.configure(projects={"web": {"repo": repo, "test": "sh check.sh && sh check.sh -v"}})
    mock.load([bash("sh check.sh && sh check.sh -v"), bash("git push"), {"text": "Tested."}])
    outcome = world.json("supervise", "--new", "Test it.")
    assert (world.home / "tested").exists()
    assert outcome["denied"] == ["Bash(git push)"]
    assert "worker.allow" in outcome["note"]


@pytest.mark.parametrize(
    ("status", "kind", "cause"),
    [(500, "api_error", "error"), (401, "authentication_error", "auth")],
)
def test_an_api_error_is_died(world, mock, status, kind, cause):
    mock.load([{"status": status, "error": (kind, "no")}])
    outcome = world.json("supervise", "--new", "Try.", status=1)
    assert (outcome["ending"], outcome["cause"], outcome["push"]) == ("died", cause, True)


def test_not_being_logged_in_names_the_fix_and_the_withheld_key(world, mock):
    del world.config["worker"]["env"]["ANTHROPIC_API_KEY"]
    world.configure()
    world.env["ANTHROPIC_API_KEY"] = "sk-ant-dummy"
    outcome = world.wait(world.spawn())
    assert (outcome["ending"], outcome["cause"]) == ("died", "auth")
    assert "claude auth login" in outcome["note"] and "pass_env" in outcome["note"]


def test_a_cancel_during_a_bash_call_leaves_no_process(world, mock):
    supervisor, row = in_a_bash_call(world, mock)
    world.crux("cancel", 1, "--note", "wrong branch", "--actor", "sam")
    assert supervisor.wait() == 4
    assert "worker cancelled by sam: wrong branch" in json.load(supervisor.stdout)["note"]
    assert world.processes(row["run"]) == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_bare_kill_is_died(world, mock, number):
    supervisor, row = in_a_bash_call(world, mock)
    os.kill(row["pid"], number)
    assert supervisor.wait() == 1
    assert world.endings(1) == ["died"]
    assert world.processes(row["run"]) == []


def test_a_worker_keeps_no_marker_of_the_claude_that_started_its_supervisor(world, mock):
    world.configure(worker={"allow": ["Bash(sh dump.sh)"]})
    (world.cwd / "dump.sh").write_text("env -0 > ~/env")
    mock.load([bash("sh dump.sh"), {"text": "Dumped."}])
    world.crux("supervise", "--new", "Dump it.")
    inside = dict(x.split("=", 1) for x in world.marked("env").split("\0") if x)
    markers = {name for name in inside if name.startswith(("CLAUDE", "AI_"))}
    markers -= set(world.config["worker"]["env"])
    assert "CLAUDECODE" in markers
    assert sorted(markers & set(of_caller(inside, Config(), Worker()))) == []


@pytest.mark.parametrize("output_format", ["json", "stream-json"])
def test_a_claude_that_will_not_start_is_not_offered_for_resuming(world, mock, output_format):
    world.configure(worker={"output_format": output_format})
    world.crux("supervise", "--new", "Hello.")
    for transcript in world.home.glob(".claude/projects/*/*.jsonl"):
        transcript.unlink()
    gone = world.json("supervise", 1, "--resume", status=1)
    world.configure(worker={"command": [*world.config["worker"]["command"], "--bogus"]})
    for outcome in gone, world.json("supervise", 1, status=1):
        assert outcome["cause"] == "launch" and "--resume" not in outcome["note"]
