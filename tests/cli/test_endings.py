"""Workers that end in every way, through the real CLI, daemon and keeper."""

import json
import os
import pty
import re
import signal
import stat
from pathlib import Path

import pytest

from tests.support.repos import make_repo
from tests.support.world import script, until

CAPTURES = Path(__file__).parents[1] / "captures"
REPLAY = 'set -- $(tail -n 1); cat "$0/$1/stdout"; exit "$2"'  # the brief names a capture


def supervise(world, *lines, flags=(), **options):
    return world.json("supervise", "--new", script(*lines), *flags, status=None, **options)


def test_every_capture_gets_its_ending_and_keeps_its_report(world):
    world.configure(
        worker={"command": ["sh", "-c", REPLAY, CAPTURES]},
        limits={"resume_after_quota": False},
        projects={"web": {"repo": world.cwd}},
    )
    world.crux("unpause")
    for path in sorted(CAPTURES.glob("*/meta.json")):
        meta = json.loads(path.read_text())
        brief = f"{path.parent.name} {meta['exit_code']}"
        item = world.api("POST", "/api/runs", new=brief, project="web")["item"]
        outcome = world.api("GET", f"/api/items/{item}/outcome?wait=30")
        assert (brief, outcome["ending"]) == (brief, meta["ending"])
        assert meta.get("report_contains", "") in (outcome["report"] or "")
        world.api("POST", "/api/gate", paused=False)


@pytest.mark.parametrize(
    ("lines", "status", "ending", "cause"),
    [
        (["report('Fixed.')"], 0, "reported", None),
        (["sys.exit('boom')"], 1, "died", "silent"),
        (["report('Fixed.')", "sys.exit(3)"], 1, "died", "exit"),
        (["""print('{"type":"result","result":"Fixed th')"""], 3, "unreadable", None),
    ],
)
def test_an_ending_sets_the_exit_status_and_is_on_the_thread_once(
    world, lines, status, ending, cause
):
    outcome = world.json("supervise", "--new", script(*lines), status=status)
    assert (outcome["ending"], outcome["cause"], outcome["push"]) == (ending, cause, status == 1)
    assert world.json("wait", "#1", status=status) == outcome
    assert world.endings(1) == [ending]
    assert world.json("show", 1)["state"] == "idle"


def test_a_300_kb_brief_arrives_whole_on_stdin(world):
    (world.cwd / "brief.md").write_text(
        script("report(str(brief.count(chr(233))))") + "é" * 150_000
    )
    world.crux("push", "A big one")
    assert world.json("supervise", 1, "--brief", "brief.md")["report"] == "150000"


def test_a_5_mb_report_is_shortened_on_the_thread_and_whole_on_disk(world):
    outcome = supervise(world, "report('日本語 ' * 500_000 + 'END')")
    assert outcome["ending"] == "reported" and len(outcome["report"].encode()) <= 500_000
    assert Path(outcome["report_path"]).read_text() == "日本語 " * 500_000 + "END"
    assert outcome["report_path"] in world.json("show", 1)["activities"][-1]["text"]


def test_a_worker_that_hangs_after_its_result_is_stopped_and_reported(world):
    world.configure(worker={"linger": "0.2s"})
    outcome = supervise(world, "report('Fixed.')", "hang()")
    assert (outcome["ending"], outcome["report"], outcome["exit_code"]) == (
        "reported",
        "Fixed.",
        143,
    )


def test_neither_quiet_nor_an_open_background_task_is_lingering(world):
    world.configure(worker={"linger": "0.1s"})
    tasks = {"type": "system", "subtype": "background_tasks_changed", "tasks": [{"task_id": "a"}]}
    lines = ("time.sleep(0.5)", f"print(json.dumps({tasks}))", "report('One.')", "time.sleep(0.7)")
    outcome = supervise(world, *lines, "report('Two.')")
    assert (outcome["report"], outcome["exit_code"]) == ("One.\n\nTwo.", 0)


def test_the_deadline_is_a_death(world):
    outcome = supervise(world, "hang()", flags=["--timeout", "0.3s"])
    assert (outcome["ending"], outcome["cause"], outcome["push"]) == ("died", "timeout", True)


def test_a_worker_that_ignores_term_is_killed_with_its_children(world):
    unmarked = (
        "sh('env -i HOME=$HOME CRUX_RUN=$CRUX_RUN sleep 600 & echo $! >~/pid; mv ~/pid ~/up; wait')"
    )
    item = world.spawn("signal.signal(signal.SIGTERM, signal.SIG_IGN)", unmarked, "hang()")
    world.marked("up")
    outcome = world.json("cancel", item, "--note", "enough")
    assert (outcome["ending"], outcome["exit_code"], outcome["push"]) == ("cancelled", 137, False)
    assert world.processes(outcome["run"]) == []


def test_a_daemonised_grandchild_is_gone_when_the_run_has_ended(world):
    daemonise = (
        "os.fork() or (os.setsid(), os.fork() and os._exit(0), os.execlp('sleep', 's', '600'))"
    )
    outcome = supervise(world, "report()", *[daemonise] * 5, "os._exit(0)")
    assert outcome["ending"] == "reported"
    assert world.processes(outcome["run"]) == []


def test_ctrl_c_cancels_a_run_that_it_started_and_no_other(world):
    starter = world.start("supervise", "--new", script("hang()"))
    run = world.running(1)["run"]
    follower = world.start("supervise", 1)
    assert run in follower.stderr.readline()
    follower.send_signal(signal.SIGINT)
    assert (follower.wait(), follower.stderr.read().strip()) == (130, "")
    assert world.running(1)["state"] == "running"
    starter.send_signal(signal.SIGINT)
    assert starter.wait() == 4
    assert "worker cancelled by user" in starter.stdout.read()


def test_the_keeper_outlasts_polite_signals(world):
    signals = "[os.kill(os.getppid(), s) for s in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)]"
    assert supervise(world, signals, "sys.exit(7)")["exit_code"] == 7


def test_done_stops_the_worker_and_the_thread_stays_closed(world):
    item = world.spawn("hang()")
    world.running(item)
    assert "already has an open run" in world.refused("spawn", item)
    world.crux("done", item, "--note", "not needed")
    thread = world.json("show", item)
    assert (thread["state"], thread["status"], world.endings(item)) == (
        "done",
        "done",
        ["cancelled"],
    )
    assert "no open run" in world.refused("cancel", item, "--note", "again")


def test_two_runs_never_share_a_checkout(world):
    make_repo(world.cwd)
    world.start("supervise", "--new", script("hang()"))
    world.running(1)
    assert "--worktree" in world.refused("supervise", "--new", "Another")
    assert supervise(world, flags=["--worktree"])["branch"] == "crux/2"


def test_only_a_foreground_worker_gets_the_callers_environment(world):
    dump = "report(json.dumps(dict(os.environ)))"
    world.env |= {"SECRET": "s", "GH_TOKEN": "g", "CLAUDECODE": "1", "CRUX_API_TOKEN": "t"}
    world.env |= {"VIRTUAL_ENV": "/venv", "PATH": "/venv/bin:" + world.env["PATH"]}
    world.configure(worker={"pass_env": ["GH_TOKEN"], "env": {"MODE": "night"}})
    foreground = json.loads(supervise(world, dump)["report"])
    queued = json.loads(world.wait(world.spawn(dump))["report"])
    for env, item in ((foreground, "1"), (queued, "2")):
        assert (env["CRUX_ITEM"], env["GH_TOKEN"], env["MODE"]) == (item, "g", "night")
        assert not {"CLAUDECODE", "CRUX_API_TOKEN"} & set(env)
    assert foreground["SECRET"] == "s"
    assert not {"SECRET", "VIRTUAL_ENV"} & set(queued) and "/venv/bin:" not in queued["PATH"]


def test_all_state_is_private(world):
    world.wait(world.spawn())
    until(lambda: not any((world.state / "runs/open").iterdir()))
    paths = [world.state, *world.state.rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_terminal_shows_life_then_the_report_and_none_of_its_escape_codes(world):
    ours, theirs = pty.openpty()
    report = r"report('**Fixed** \x1b]0;evil\x07 &#27;]52;c;x <b>it</b>')"
    brief = script("until('go')", report)
    env = {"TERM": "xterm"}
    child = world.start("supervise", "--new", brief, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    seen = b""
    while not re.search(rb"--resume [0-9a-f-]{36}", seen):  # unbroken, though it is too long
        seen += os.read(ours, 65536)
        if b"worker alive" in seen and b"0:00:0" in seen:
            (world.home / "go").touch()
    assert child.wait() == 0
    assert b"\x1b[1mFixed" in seen and b"<b>it</b>" in seen and b"\x1b]" not in seen
    os.close(ours)


def test_the_demo_shows_all_four_endings_and_leaves_nothing(world):
    shown = world.crux("demo")
    headings = [line for line in shown.stdout.splitlines() if line.startswith("#")]
    assert headings == ["#1 Reported", "#2 Died", "#3 Unreadable", "#4 Cancelled"]
    assert "scripted" in shown.stderr and "no sandbox" not in shown.stderr
    night = (
        "All the tests pass",
        "tests fail",
        "now a number",
        "2 ready",
        "#5: Merged",
        "#6: Merged",
    )
    assert [words for words in night if words not in shown.stdout] == []
    assert world.processes() == [] and not world.state.exists()
