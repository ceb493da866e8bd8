"""Each rule of the tombstone store, with outside programs among its writers."""

import fcntl
import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.world import until


def entry(hours_ago=0, note="by hand"):
    at = datetime.now(UTC) - timedelta(hours=hours_ago)
    return {"note": note, "actor": "a-script", "at": at.strftime("%Y-%m-%dT%H:%M:%SZ")}


def store(world):
    return world.config_dir / "cancelled.json"


def leave(world, entries):
    """As the documented protocol has any program do it."""
    with open(f"{store(world)}.flock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (world.config_dir / "next").write_text(json.dumps(entries))
        (world.config_dir / "next").rename(store(world))


def kill(world, row):
    os.kill(row["pid"], signal.SIGKILL)
    return world.wait(row["item"])


@pytest.fixture
def row(world):
    return world.running(world.spawn("hang()"))


def test_a_cancel_gives_one_note_and_spends_its_tombstone(world, row):
    world.crux("cancel", 1, "--note", "wrong branch", "--actor", "lead-web")
    thread = world.json("show", 1)
    [note] = [a for a in thread["activities"] if a["type"] != "spawned"]
    assert note["type"] == "cancelled" and thread["state"] == "idle"
    assert note["text"].startswith("worker cancelled by lead-web: wrong branch")
    assert json.loads(store(world).read_text()) == {}


def test_a_tombstone_alone_stops_the_run_as_its_writer_may_have_died(world, row):
    leave(world, {f"1:{row['run']}": entry()})
    assert world.wait(1)["cancel"] == {"actor": "a-script", "note": "by hand"}


def test_an_outside_kill_is_cancelled_if_it_left_a_tombstone(world, row):
    world.crux("daemon", "--stop")
    leave(world, {f"1:{row['run']}": entry()})
    assert kill(world, row)["ending"] == "cancelled"


def test_a_tombstone_never_covers_for_the_next_worker(world, row):
    world.crux("cancel", 1, "--note", "start again")
    leave(world, {f"1:{row['run']}": entry(), "1": entry()})
    world.crux("spawn", 1)
    second = kill(world, world.running(1))
    assert (second["ending"], second["push"], second["cancel"]) == ("died", True, None)
    assert world.endings(1) == ["cancelled", "died"]


def test_a_tombstone_left_after_the_death_does_not_hide_it(world, row):
    world.crux("daemon", "--stop")
    os.kill(row["pid"], signal.SIGKILL)
    until(lambda: not world.processes(row["run"]))
    assert "ended first" in world.crux("cancel", 1, "--note", "my reason").stdout
    outcome = world.wait(1)
    assert outcome["ending"] == "died" and "my reason" in outcome["note"]


def test_after_a_day_it_counts_for_nothing_and_is_swept_but_other_shapes_stay(world, row):
    others = {"version": 2, "8:aaaaaaaaaaaa": ["new", "shape"], "9:bbbbbbbbbbbb": entry(1)}
    leave(world, {f"1:{row['run']}": entry(25), "5:cccccccccccc": entry(25)} | others)
    assert kill(world, row)["ending"] == "died"
    assert json.loads(store(world).read_text()) == others


def test_its_age_is_taken_at_the_exit_however_late_the_judging(world, row):
    world.crux("daemon", "--stop")
    leave(world, {f"1:{row['run']}": entry(72)})
    os.kill(row["pid"], signal.SIGKILL)
    until(lambda: not world.processes(row["run"]))
    exit_file = world.state / "runs/open" / row["run"] / "exit"
    os.utime(exit_file, (0, exit_file.stat().st_mtime - 71 * 3600))
    assert world.wait(1)["ending"] == "cancelled"


def test_a_jump_of_the_clock_cannot_change_whether_it_came_before_the_death(world, row):
    other = world.running(world.spawn("hang()"))
    world.crux("daemon", "--stop")
    ahead = {f"1:{row['run']}": entry(-8)}  # The clock is set back once this has been written.
    leave(world, ahead)
    for each in (row, other):
        os.kill(each["pid"], signal.SIGKILL)
    until(lambda: not (world.processes(row["run"]) or world.processes(other["run"])))
    leave(world, ahead | {f"2:{other['run']}": entry(8)})
    assert [world.wait(item)["ending"] for item in (1, 2)] == ["cancelled", "died"]


def test_a_corrupt_store_hides_no_death_and_is_set_aside(world, row):
    corrupt = json.dumps({f"1:{row['run']}": entry()})[:-1]
    store(world).write_text(corrupt)
    assert kill(world, row)["ending"] == "died"
    world.running(second := world.spawn("hang()"))
    assert world.json("cancel", second, "--note", "x")["ending"] == "cancelled"
    assert [path.read_text() for path in world.config_dir.glob("*.corrupt*")] == [corrupt]


def test_no_signal_is_sent_if_the_tombstone_cannot_be_written(world, row):
    store(world).mkdir()
    assert "not signalled" in world.refused("cancel", 1, "--note", "x")
    assert world.running(1) | {"seconds": 0} == row | {"seconds": 0}
    outcome = kill(world, row)
    assert (outcome["ending"], outcome["exit_code"]) == ("died", 137)


def test_a_queued_run_is_cancelled_without_starting(world):
    world.crux("pause")
    item = world.spawn("mark('started')")
    assert world.json("cancel", item, "--note", "x")["ending"] == "cancelled"
    world.crux("unpause")
    assert world.wait(world.spawn())["ending"] == "reported"
    assert not (world.home / "started").exists()


def test_many_writers_at_once_lose_nothing(tmp_path):
    writer = (
        "import sys, pathlib; from cruxd.system.json_store import JsonStore\n"
        "for n in range(25):\n"
        "    with JsonStore(pathlib.Path('cancelled.json')).edit() as entries:\n"
        "        entries[f'{sys.argv[1]}:{n}'] = n"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", writer, str(n)], cwd=tmp_path) for n in range(12)
    ]
    assert [writer.wait() for writer in writers] == [0] * 12
    assert len(json.loads((tmp_path / "cancelled.json").read_text())) == 12 * 25
