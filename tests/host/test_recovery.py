"""Whichever of a run's guardians is killed, its outcome is the one it would have had."""

import json
import shutil

import pytest

from tests.support.crashes import (
    COUNT_STARTS,
    all_gone,
    dying_at_the_fork,
    ended,
    foreground,
    kill_daemon,
    launched,
    offer_project,
    queue,
    tampered,
)
from tests.support.world import script, until


@pytest.fixture
def up(world):
    offer_project(world)
    world.crux("ps")
    return world


def test_ten_of_ten_exit_codes_survive_a_killed_daemon(up):
    # Half end while there is no daemon, and half under the one that adopts them.
    runs = [launched(up, f"until('go-{n % 2}'); sys.exit({10 + n})") for n in range(10)]
    kill_daemon(up)
    (up.home / "go-0").touch()
    all_gone(up, *runs[::2])
    up.crux("ps")
    (up.home / "go-1").touch()
    assert [ended(up, run) for run in runs] == [("died", "silent", 10 + n) for n in range(10)]


def test_the_daemon_adopts_the_run_of_a_killed_foreground_supervisor(world):
    supervisor, run = foreground(world, "until('go'); report()")
    supervisor.kill()
    until(lambda: "run_adopted" in (world.state / "daemon.log").read_text())
    (world.home / "go").touch()
    assert ended(world, run) == ("reported", None, 0)


def test_a_worker_that_outlives_its_keeper_is_judged_only_when_it_has_gone(up):
    reporter, silent = (launched(up, f"until('go'); {act}") for act in ("report()", "pass"))
    for run in (reporter, silent):
        run["keeper"].kill()
    kill_daemon(up)
    up.crux("ps")
    assert ended(up, queue(up, "report()"))[0] == "reported"
    assert len(up.api("GET", "/api/runs")) == 2
    (up.home / "go").touch()
    assert ended(up, reporter) == ("reported", None, None)
    assert ended(up, silent) == ("died", "lost", None)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_daemon_killed_at_the_fork_gives_no_false_death_and_no_second_start(world, when):
    daemon = tampered(world, dying_at_the_fork(when), "daemon")
    until(world.daemon)
    item = world.spawn(COUNT_STARTS, "report()")
    assert daemon.wait(60) == -9
    assert world.wait(item)["ending"] == "reported"
    assert (world.home / "starts").read_text() == "."


@pytest.mark.parametrize(
    ("when", "truth"), [("before", ("died", "launch", None)), ("after", ("reported", None, 0))]
)
def test_a_foreground_supervisor_killed_at_the_fork_leaves_the_true_outcome(world, when, truth):
    brief = script("mark('started'); report()")
    assert tampered(world, dying_at_the_fork(when), "supervise", "--new", brief).wait(60) == -9
    assert ended(world, {"item": 1}) == truth
    assert (world.home / "started").exists() == (when == "after")


def test_a_stop_cut_short_before_its_signal_is_finished_politely(up):
    run = launched(up, "hang()")
    kill_daemon(up)
    die = (
        "import os; from cruxd.system.linux.processes import Process\n"
        "Process.send = lambda *_: os.kill(os.getpid(), 9)"
    )
    assert tampered(up, die, "cancel", run["item"], "--note", "x").wait(60) == -9
    assert (run["folder"] / "stop.json").exists() and run["worker"].is_running()
    up.crux("ps")
    assert ended(up, run) == ("cancelled", None, 143)


def test_a_daemon_that_keeps_dying_still_kills_a_worker_that_ignores_term(up):
    note_term = "signal.signal(signal.SIGTERM, lambda *_: open(home / 'terms', 'a').write('.'))"
    run = launched(up, note_term, "mark('deaf'); hang()")
    up.marked("deaf")
    up.api("POST", f"/api/items/{run['item']}/cancel", note="x")
    until(lambda: (run["folder"] / "term").exists() and (run["folder"] / "term").read_text())

    def gone_despite_another_restart():
        kill_daemon(up)
        up.crux("ps")
        return not up.processes(run["run"])

    until(gone_despite_another_restart, 60)
    assert ended(up, run) == ("cancelled", None, 137)
    assert (up.home / "terms").read_text() == "."


def test_a_worker_whose_folder_was_deleted_is_not_started_again(up):
    run = launched(up, COUNT_STARTS, "until('go'); report()")
    up.running(run["item"])
    shutil.rmtree(up.state / "runs")
    (up.home / "go").touch()
    assert ended(up, run)[0] == "reported"
    assert (up.home / "starts").read_text() == "."
    until((up.state / "runs/delivered" / run["run"]).exists)


def test_stopping_a_run_spares_a_daemon_that_its_worker_started(up):
    # The worker does what its `crux` would, so that the daemon stays its descendant.
    starter = "from cruxd.cli.common.ondemand import ensure_daemon; ensure_daemon(); input()"
    start = f"subprocess.run([sys.executable, '-c', {starter!r}], stdin=os.pipe()[0])"
    run = launched(up, "until('go')", start)
    other = launched(up, "until('end'); report()")
    kill_daemon(up)
    (up.home / "go").touch()
    daemon = until(up.daemon)
    up.crux("cancel", run["item"], "--note", "x")
    assert daemon.alive()
    (up.home / "end").touch()
    assert ended(up, other) == ("reported", None, 0)


def test_a_run_folder_from_a_newer_version_is_refused_untouched(world):
    folder = world.state / "runs/open/0123456789ab"
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(record := json.dumps({"version": 2, "new": "shape"}))
    for command in (["daemon"], ["ps"], ["cancel", 1, "--note", "x"]):
        assert "from a newer cruxd" in world.refused(*command)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"run.json": record}
