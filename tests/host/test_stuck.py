"""Every run ends, by its deadline or by a cancel, whatever else is stuck or strange."""

import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from cruxd.host.runs.folder import RunFolder, prepare
from cruxd.host.runs.starting import launch_clock
from cruxd.system.sandbox import bubblewrap
from tests.support.crashes import ended, foreground, kill_daemon, launched, offer_project, queue
from tests.support.repos import commit, git, make_repo
from tests.support.world import script, until

LATIN = os.fsdecode(b"caf\xe9")


def test_a_suspended_supervise_holds_up_neither_a_cancel_nor_its_outcome(world):
    supervisor, run = foreground(world, "hang()")
    supervisor.send_signal(signal.SIGSTOP)
    world.api("POST", "/api/items/1/cancel", note="enough")
    assert ended(world, run) == ("cancelled", None, 143)
    supervisor.send_signal(signal.SIGCONT)
    assert supervisor.wait(30) == 4 and "Traceback" not in supervisor.stderr.read()
    assert world.endings(1) == ["cancelled"]


def test_the_deadline_of_a_suspended_supervise_holds(world):
    suspend = "os.kill(int(open(f'/proc/{os.getppid()}/stat').read().split()[3]), signal.SIGSTOP)"
    world.configure(worker={"timeout": "3s"})
    _, run = foreground(world, suspend, "hang()")
    assert ended(world, run) == ("died", "timeout", 143)


def test_a_suspended_supervise_is_relieved_though_no_daemon_lives_long(world):
    supervisor, run = foreground(world, "until('go'); report()")
    supervisor.send_signal(signal.SIGSTOP)
    (world.home / "go").touch()
    for _ in range(8):
        kill_daemon(world)
        world.crux("ps")
        time.sleep(0.5)
        if world.endings(run["item"]):
            break
    assert world.endings(run["item"]) == ["reported"]


def test_a_suspended_keeper_still_records_the_exit(world):
    offer_project(world)
    world.crux("ps")
    run = launched(world, "until('go'); sys.exit(7)")
    run["keeper"].suspend()
    (world.home / "go").touch()
    assert ended(world, run) == ("died", "silent", 7)


@pytest.mark.parametrize("stop", ["cancel", "deadline"])
def test_a_checkout_that_hangs_ends_with_its_run(world, stop):
    commit(make_repo(world.cwd), {".gitattributes": "*.md filter=slow\n"})
    git(world.cwd, "config", "filter.slow.smudge", f"echo $$ >{world.home}/filter; exec sleep 600")
    offer_project(world)
    world.crux("ps")
    run = queue(world, "report()", options={"timeout": 3 if stop == "deadline" else 0})
    stuck = psutil.Process(int(until(lambda: world.marked("filter"))))
    if stop == "cancel":
        world.crux("cancel", run["item"], "--note", "enough")
    assert ended(world, run)[:2] == {"cancel": ("cancelled", None)}.get(stop, ("died", "timeout"))
    until(lambda: stuck not in world.processes())


@pytest.mark.parametrize("is_repo", [True, False])
def test_names_that_are_not_utf8_are_no_obstacle(make_world, is_repo):
    world = make_world("home")
    world.cwd = world.home / LATIN
    world.cwd.mkdir()
    world.env |= {"XDG_STATE_HOME": str(world.home / f"state-{LATIN}"), "ODD": LATIN}
    del world.config["server"]
    world.configure(worker={"take_turns": True, "pass_env": ["ODD"]})
    if is_repo:
        make_repo(world.cwd)
        git(world.cwd, "switch", "--quiet", "-c", LATIN)
    work = script("open(b'na\\xefve', 'w').close(); os.write(2, b'\\xff'); report()")
    queued = world.wait(world.json("spawn", "--new", work)["item"])
    here = world.json("supervise", "--new", work)
    assert (queued["ending"], here["ending"]) == ("reported", "reported")
    for command in (["ps"], ["digest"], ["show", 1], ["logs", 1], ["gc"], ["hosts"], ["doctor"]):
        world.crux(*command, status=None if command == ["doctor"] else 0)
    [resume] = (line for line in here["note"].splitlines() if line.startswith("cd "))
    shell = subprocess.run(["bash", "-c", resume.split("&&")[0] + "&& pwd"], capture_output=True)
    assert shell.stdout == os.fsencode(world.cwd) + b"\n"


def test_a_run_whose_folder_was_deleted_unseen_is_lost_and_its_work_is_saved(world):
    make_repo(world.cwd)
    offer_project(world)
    world.crux("ps")
    run = launched(world, "open('work', 'w').close(); mark('wrote'); hang()")
    world.running(run["item"]), world.marked("wrote")
    kill_daemon(world)
    shutil.rmtree(run["folder"])
    outcome = world.wait(run["item"])
    assert outcome["cause"] == "lost" and outcome["snapshot"] and outcome["session_id"]
    assert "folder was deleted" in outcome["note"] and not world.processes(run["run"])


def test_a_note_mentions_the_task_that_kept_a_finished_worker_up_until_its_deadline(world):
    held = "import signal; signal.signal(15, lambda *_: (report(), os._exit(143))); time.sleep(60)"
    items = [world.spawn(s, flags=["--timeout", "2s"]) for s in (held, "report(); hang()")]
    notes = [world.wait(item)["note"] for item in items]
    assert ["background task was cut off" in note for note in notes] == [True, False]


def test_a_note_mentions_a_cut_off_task_and_offers_no_resume_of_nothing(world):
    warn = "print('Background tasks still running after 600s; terminating', file=sys.stderr)"
    assert "background task was cut off" in world.wait(world.spawn(warn, "report()"))["note"]
    (earlier := world.home / ".claude/projects/web").mkdir(parents=True)
    (earlier / "another.jsonl").touch()
    outcome = world.wait(world.spawn("sys.exit(1)"))
    assert "`cruxd spawn 2`" in outcome["note"] and "--resume" not in outcome["note"]


def test_a_broken_setup_is_its_projects_trouble(world):
    world.configure(projects={"web": {"repo": make_repo(world.cwd), "setup": "false"}})
    world.configure(projects={"gone": {"repo": world.home / "gone"}}, limits={"failure_streak": 1})
    assert world.wait(world.spawn())["project_trouble"]
    gone = world.api("POST", "/api/runs", project="gone", new="Go.")
    assert world.wait(gone["item"])["project_trouble"]
    [host] = world.json("hosts")
    assert "runs in web keep failing" in host["why"] and "runs in gone" in host["why"]
    (world.home / "good").mkdir()
    good = world.json("spawn", "--new", script(), cwd=world.home / "good")
    assert world.wait(good["item"])["ending"] == "reported"


def test_a_gateways_token_travels_with_its_address_or_not_at_all(world):
    gateway = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_AUTH_TOKEN": "dummy"}
    world.env |= gateway
    tell = "report(' '.join(sorted(n for n in os.environ if n.startswith('ANTHROPIC'))) or 'none')"
    outcome = world.wait(world.spawn(tell))
    assert outcome["report"] == "none" and ", ".join(gateway) in outcome["note"]
    world.configure(worker={"pass_env": ["ANTHROPIC_AUTH_TOKEN"]})
    outcome = world.wait(world.spawn(tell))
    assert outcome["report"].split() == sorted(gateway) and "not given" not in outcome["note"]


def test_killed_workers_get_up_again_under_the_default_limits(world):
    world.config["limits"] = {}
    world.configure(projects={"web": {"repo": make_repo(world.cwd)}})
    act = "report('Up again.') if resumed else os.kill(os.getpid(), 9)"
    for item in [world.spawn(act) for _ in range(3)]:
        until(lambda item=item: world.endings(item) == ["died", "reported"])
    assert not world.json("hosts")[0]["holds"]


@pytest.mark.skipif(bubblewrap.trouble() is not None, reason="there is no sandbox here")
def test_a_deadline_holds_though_the_daemon_was_killed_and_no_command_follows(world):
    world.configure(worker={"sandbox": True}, projects={"web": {"repo": make_repo(world.cwd)}})
    item = world.spawn("hang()", flags=("--timeout", "4s"))
    run = world.running(item)["run"]
    kill_daemon(world)
    until((world.state / "runs/delivered" / run).exists, 60)
    assert world.wait(item)["cause"] == "timeout"


def test_an_outcome_does_not_wait_for_a_fact_that_cannot_be_had(world):
    offer_project(world)
    world.crux("ps")
    run = launched(world, "until('go'); report()")
    (run["folder"] / "sandbox.json").mkdir()
    (world.home / "go").touch()
    assert ended(world, run) == ("reported", None, 0)


def test_a_launch_that_is_made_again_has_only_what_is_left_of_its_time(tmp_path, monkeypatch):
    prepare(tmp_path)
    folder, deadlines = RunFolder(tmp_path, "0" * 12), []
    for now in (1000, 1050, 9000):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        deadlines.append(launch_clock.deadline(folder, 100))
    launch_clock.forget(folder)
    assert [*deadlines, launch_clock.deadline(folder, 100)] == [1100, 1100, 9010, 9100]
