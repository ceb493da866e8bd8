"""The tail's cursor, through kills."""

import json
import os
import random
import signal

from tests.support.proxy import reserved_port
from tests.support.world import until


def test_killing_the_tail_or_the_server_mid_stream_never_drops_an_event(world):
    """Each event overfills the pipe, so the tail is always killed with lines still to write."""
    chance, seen = random.Random(7), []
    world.crux("push", "0")
    for round in range(3):
        for number in range(1 + 3 * round, 4 + 3 * round):
            world.crux("activity", "--item", 1, "-", input=f"{number}" + " " * 200_000)
        tail = world.start("tail")
        seen += [json.loads(tail.stdout.readline()) for _ in range(chance.randint(1, 2))]
        os.kill(world.daemon().pid, signal.SIGKILL)
        tail.kill()
        tail.wait()

    tail = world.start("tail")
    while seen[-1]["text"].strip() != "9":
        seen.append(json.loads(tail.stdout.readline()))
    assert list(dict.fromkeys(int(event["text"]) for event in seen)) == list(range(10))

    daemon = world.daemon()
    os.kill(daemon.pid, signal.SIGKILL)
    until(lambda: not daemon.alive())
    world.crux("push", "After the crash.")
    assert json.loads(tail.stdout.readline())["text"] == "After the crash."


def test_a_restart_goes_on_from_the_cursor_and_hides_the_actors_own_events(world):
    def once():
        printed = world.crux("tail", "--actor", "sam", "--once", "--interval", 0.2).stdout
        return [json.loads(line)["text"] for line in printed.splitlines()]

    world.crux("push", "First.")
    assert once() == ["First."]
    world.crux("activity", "--item", 1, "--actor", "sam", "My own.")
    assert once() == []
    world.crux("activity", "--item", 1, "A reply.")
    assert once() == ["A reply."]


def test_a_tail_that_nobody_reads_ends_though_no_event_comes(world):
    world.crux("push", "Only this.")
    tail = world.start("tail", "--interval", 0.1)
    tail.stdout.readline()
    tail.stdout.close()
    assert tail.wait(30) == 0


def test_one_interval_is_all_that_once_gives_a_server_that_is_down(world):
    with reserved_port() as holder:
        world.env["CRUX_API_URL"] = f"http://127.0.0.1:{holder.getsockname()[1]}"
        assert world.crux("tail", "--once", "--interval", 1, status=5).stdout == ""
