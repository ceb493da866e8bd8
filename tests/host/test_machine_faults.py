"""A full disk, a reboot, a reused pid, a clock that jumps: no wrong outcome, no stranger hit."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support.crashes import (
    all_gone,
    ended,
    foreground,
    kill_daemon,
    launched,
    offer_project,
    queue,
    tampered,
)
from tests.support.world import AGENT, until

HOURS = 8 * 3600


@pytest.fixture
def small(tmp_path, make_world):
    """A world that lives on a disk of 8 MB."""
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    if (tried := subprocess.run(mount, capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot mount a small tmpfs: {tried.stderr.strip()}")
    try:
        offer_project(world := make_world("disk/home"))
        yield world
        world.close()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def fill(world):
    with (world.home / "ballast").open("ab", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))


def test_a_full_disk_changes_no_outcome_and_holds_up_no_cancel(small):
    small.crux("ps")
    reporter = launched(small, "until('go'); report('word ' * 20_000)")
    crasher = launched(small, "until('go'); sys.exit(7)")
    hanging = launched(small, "hang()")
    kill_daemon(small)
    fill(small)
    (small.home / "go").touch()
    all_gone(small, reporter, crasher)
    assert small.json("cancel", hanging["item"], "--note", "x")["ending"] == "cancelled"
    assert not small.processes(hanging["run"])
    assert small.wait(reporter["item"])["report"].split() == ["word"] * 20_000
    assert ended(small, reporter) == ("reported", None, 0)
    assert ended(small, crasher) == ("died", "silent", 7)


def test_a_disk_that_fills_after_much_output_still_takes_the_report(small):
    small.crux("ps")
    chatter = """print('{"type":"user","x":"%s"}' % ('x' * 900_000), flush=True)"""
    run = launched(small, chatter, "until('go'); report('word ' * 20_000)")
    stdout = run["folder"] / "stdout"
    until(lambda: stdout.stat().st_blocks * 512 > 1_020_000)
    fill(small)
    (small.home / "go").touch()
    assert small.wait(run["item"])["report"].split() == ["word"] * 20_000


def test_a_daemon_starts_on_a_full_disk_after_a_clean_stop(small):
    small.crux("ps")
    run = launched(small, "hang()")
    small.crux("daemon", "--stop")
    fill(small)
    assert small.json("cancel", run["item"], "--note", "x")["ending"] == "cancelled"


def test_a_deadline_holds_on_a_disk_too_full_for_the_database_to_open(small):
    small.crux("ps")
    item = small.spawn("hang()", flags=["--timeout", "6s"])
    worker = psutil.Process(small.running(item)["pid"])
    small.crux("daemon", "--stop")
    (small.state / "reserve").unlink()
    fill(small)
    small.start("daemon")
    until(lambda: not worker.is_running())
    (small.home / "ballast").unlink()
    assert small.wait(item)["cause"] == "timeout"


def test_a_worker_that_fills_the_disk_ends_at_its_deadline(small):
    small.crux("ps")
    flood = "import subprocess; subprocess.run('while :; do yes >&2; sleep 0.1; done', shell=True)"
    run = queue(small, flood, options={"timeout": 2})
    assert ended(small, run) == ("died", "timeout", 143)
    assert ended(small, queue(small, "report()")) == ("reported", None, 0)


@pytest.mark.skipif(bool(bubblewrap.trouble()), reason="bubblewrap cannot be used here")
def test_a_worker_that_fills_the_disk_through_its_tmp_is_heard(small):
    small.configure(worker={"sandbox": True, "read": [str(Path(AGENT[-1]).parent)]})
    small.crux("ps")
    flood = "until [ -e go ]; do sleep 0.05; done; yes >/tmp/big"
    small.running(item := small.spawn(f"os.system({flood!r}); report('full')"))
    (small.state / "reserve").unlink()
    (small.cwd / "go").touch()
    assert small.wait(item)["report"] == "full"
    assert ended(small, queue(small, "report()")) == ("reported", None, 0)


def test_a_report_that_a_full_disk_swallowed_is_lost_and_not_silence(small):
    small.crux("ps")
    run = queue(small, "import subprocess; subprocess.run(['yes'], stderr=subprocess.DEVNULL)")
    assert ended(small, run) == ("died", "lost", 0)
    assert "The disk was full" in small.wait(run["item"])["note"]


def test_a_foreground_supervisor_that_cannot_save_the_outcome_waits_for_the_daemon(small):
    # The report takes up most of the room that was set aside, so its outcome cannot fit.
    supervisor, run = foreground(small, "until('go'); report('word ' * 25_000)")
    small.running(1)
    (small.state / "reserve").unlink()
    fill(small)
    (small.home / "go").touch()
    assert any("No space left" in line for line in supervisor.stderr)
    (small.home / "ballast").unlink()
    assert json.load(supervisor.stdout)["report"].split() == ["word"] * 25_000
    assert supervisor.wait(60) == 0
    assert ended(small, run) == ("reported", None, 0)


@pytest.fixture
def stranger():
    with subprocess.Popen(["sleep", "600"]) as stranger:
        yield stranger
        stranger.kill()


def cut_power(world, *runs):
    kill_daemon(world)
    for run in runs:
        run["keeper"].kill()
        run["worker"].kill()
    all_gone(world, *runs)


def test_after_a_reboot_runs_are_judged_by_their_files_and_no_pid_is_believed(world, stranger):
    offer_project(world)
    world.crux("ps")
    working, unsynced = launched(world, "hang()"), launched(world, "hang()")
    spoke = launched(world, "report(); mark('spoke'); hang()")
    world.marked("spoke")
    clean = launched(world, "hang()")
    cut_power(world, working, unsynced, spoke, clean)
    for run in (working, unsynced, spoke, clean):
        spec = json.loads((run["folder"] / "run.json").read_text())
        (run["folder"] / "run.json").write_text(json.dumps(spec | {"boot": "the one before"}))
        # The same pid and the same start time: only the boot tells them apart.
        (run["folder"] / "pids").write_text(Path(f"/proc/{stranger.pid}/stat").read_text() * 2)
    for name in ("pids", "exit"):
        (unsynced["folder"] / name).write_bytes(b"")
    (clean["folder"] / "exit").write_text("0")  # It reached the disk, and the report did not.
    world.crux("cancel", working["item"], "--note", "too late")
    assert ended(world, working) == ended(world, unsynced) == ("died", "lost", None)
    assert ended(world, spoke) == ("reported", None, None)
    assert ended(world, clean) == ("died", "lost", 0)
    assert stranger.poll() is None


def test_a_process_that_has_a_dead_workers_pid_is_neither_awaited_nor_signalled(world, stranger):
    offer_project(world)
    world.crux("ps")
    run = launched(world, "hang()")
    cut_power(world, run)
    stats = (run["folder"] / "pids").read_text().splitlines(keepends=True)
    reused = (f"{stranger.pid} {stat.partition(' ')[2]}" for stat in stats)
    (run["folder"] / "pids").write_text("".join(reused))
    world.crux("cancel", run["item"], "--note", "too late")
    assert ended(world, run) == ("died", "lost", None)
    assert stranger.poll() is None


def wrong_clock(world, jump):
    """It is off until the test creates `jumped`, and then agrees with the kernel's file times."""
    return (
        "import os, time; right = time.time\n"
        f"time.time = lambda: right() - {jump} * (not os.path.exists('{world.home}/jumped'))"
    )


@pytest.mark.parametrize("jump", [HOURS, -HOURS])
def test_a_jump_of_the_wall_clock_under_live_runs_changes_no_outcome(world, jump):
    offer_project(world)
    world.configure(limits={"start_spacing": "0.01s"})
    tampered(world, wrong_clock(world, jump), "daemon")
    until(world.daemon)
    world.crux("ps")
    patient = launched(world, "until('go'); report()", options={"timeout": 3600})
    unwanted = launched(world, "hang()")
    overdue = queue(world, "hang()", options={"timeout": 1})
    (world.home / "jumped").touch()
    world.api("POST", f"/api/items/{unwanted['item']}/cancel", note="x")  # which wakes every run
    assert ended(world, unwanted) == ("cancelled", None, 143)
    assert ended(world, overdue) == ("died", "timeout", 143)
    assert ended(world, queue(world, "report()")) == ("reported", None, 0)
    (world.home / "go").touch()
    assert ended(world, patient) == ("reported", None, 0)


def test_a_clock_set_back_does_not_let_a_cancel_claim_an_earlier_crash(world):
    offer_project(world)
    world.crux("ps")
    run = launched(world, "hang()")
    kill_daemon(world)
    run["worker"].kill()
    all_gone(world, run)
    os.utime(exit_file := run["folder"] / "exit", (0, exit_file.stat().st_mtime + HOURS))
    world.crux("cancel", run["item"], "--note", "x")
    assert ended(world, run) == ("died", "silent", 137)
