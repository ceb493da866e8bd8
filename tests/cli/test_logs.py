"""`logs`, through the daemon."""

import re

import pytest

from tests.support.office import opened
from tests.support.real_claude import bash

SAY = "say = lambda t: print(json.dumps({'type': 'assistant', 'message': {'content': t}}))"


@pytest.mark.parametrize("output_format", ["json", "stream-json"])
def test_it_follows_the_real_claude_while_it_works(world, mock, output_format):
    world.configure(worker={"output_format": output_format, "allow": ["Bash(sh slow.sh)"]})
    (world.cwd / "slow.sh").write_text("until [ -e ~/go ]; do sleep 0.05; done; echo no; exit 3")
    mock.load([bash("sh slow.sh"), {"text": "Finished."}])
    item = world.spawn()
    follower = world.start("logs", item, "-f")
    assert re.fullmatch(r"\d\d:\d\d:\d\d Bash\(sh slow.sh\)\n", follower.stdout.readline())
    (world.home / "go").touch()
    assert [line[9:] for line in follower.communicate()[0].splitlines()] == [
        "failed: Exit code 3 no",
        "Finished.",
    ]
    assert follower.returncode == 0

    first = world.wait(item)["run"]
    mock.load([{"text": "Once more."}])
    world.crux("supervise", item, "--resume")
    assert world.json("logs", item)["lines"] == ["Once more."]
    full = world.json("logs", item, "--run", first, "--full")
    assert full["lines"][2:] == ["  | Exit code 3\n  | no", "Finished."]
    assert len(full["times"]) == 4 and full["times"] == sorted(full["times"])


def test_following_waits_for_a_queued_run_and_shows_stderr_as_text(world):
    world.crux("pause")
    item = world.spawn(r"sys.stderr.write('10%\r100%\n\x1b[31mred\xe9')", "sys.exit(1)")
    assert "Nothing yet" in world.crux("logs", item).stderr
    follower = world.start("logs", item, "-f")
    world.crux("unpause")
    assert follower.communicate()[0] == "stderr: 100%\nstderr: redé\n"


def test_a_thread_with_no_run_or_a_run_that_never_started_says_so(world):
    item = world.json("push", "Later.")["id"]
    assert f"cruxd spawn {item}" in world.refused("logs", item)
    world.crux("pause")
    world.crux("spawn", item)
    world.crux("cancel", item, "--note", "no need")
    assert "left no log" in world.crux("logs", item, "-f").stderr


def test_huge_output_is_paged_whole_in_bounded_memory(world):
    world.configure(worker={"output_format": "stream-json"})
    item = world.spawn(
        SAY,
        "for n in range(1200): say(f'step {n}')",
        "for n in range(100): sys.stderr.write('x' * 2**20)",
        "sys.stderr.write('\\nafter\\n'); sys.stdout.flush(); sys.stderr.flush()",
        "mark('written'); hang()",
    )
    world.marked("written")
    world.running(item)
    before = peak_memory(world.daemon().pid)
    log = world.json("logs", item)
    assert [x for x in log["lines"] if x.startswith("step")] == [f"step {n}" for n in range(1200)]
    stderr = [x for x in log["lines"] if x.startswith("stderr")]
    assert stderr == [f"stderr: {'x' * 1000}…", "stderr: after"]
    assert not log["ended"]
    assert peak_memory(world.daemon().pid) - before < 40 << 20


def peak_memory(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


async def test_the_daemon_that_it_starts_is_not_called_unreachable(world):
    item = world.spawn("print('last night', file=sys.stderr)", "report()")
    world.wait(item)
    world.crux("daemon", "--stop")
    async with opened(world.config["server"]["database"]) as office:
        await office.sql("UPDATE hosts SET seen_at = seen_at - 8 * 3600")
    assert world.crux("logs", item).stdout == "stderr: last night\n"
