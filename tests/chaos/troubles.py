"""Trouble that hits a whole machine, over and over, while the runs go on."""

import signal
import subprocess
from contextlib import suppress
from itertools import count
from random import Random


def repeat(fleet, *troubles):
    """Inflicts each in turn. The test goes on until all have had a round."""
    rng, fleet.rounds = Random(fleet.seed), 0

    def one_after_another():
        while not fleet.services:
            fleet.pause(0.1)
        while not fleet.calm:
            for trouble in troubles:
                fleet.pause(rng.uniform(1, 3))
                fleet.ledger.note("outages", trouble.__doc__)
                trouble(fleet, rng)
            fleet.rounds += 1

    fleet.in_background(one_after_another)


def suspend(fleet, rng):
    """daemon or server suspended"""
    (service := rng.choice(list(fleet.services.values()))).send(signal.SIGSTOP)
    try:
        fleet.pause(rng.uniform(0.2, 2))
    finally:
        service.send(signal.SIGCONT)


_RELEASES = count(1)


def upgrade(fleet, rng):
    """upgrade"""
    fleet.version = f"9.0.{next(_RELEASES)}"
    for service in rng.sample(list(fleet.services.values()), len(fleet.services)):
        fleet.pause(rng.uniform(0, 0.7))  # Meanwhile, old and new processes talk to each other.
        service.stop()


def fill_disk(fleet, rng):
    """disk filled"""
    ballast = fleet.root / "disk" / "ballast"
    try:
        for _ in range(rng.randint(3, 20)):  # It takes whatever cruxd frees, too.
            with suppress(OSError), ballast.open("ab", buffering=0) as file:
                while file.write(bytes(1 << 20)):
                    pass
            fleet.pause(0.1)
    finally:
        ballast.unlink(missing_ok=True)


def mount_small_disk(fleet):
    (disk := fleet.root / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", disk], check=True)

    @fleet.stack.callback
    def unmount():
        if fleet.faults:  # The logs and run folders of a failure are kept.
            subprocess.run(["cp", "-a", disk / "home", fleet.root], check=False)
        subprocess.run(["umount", "--lazy", disk], check=True)


def kill_server(fleet, rng):
    """server killed"""
    fleet.services[rng.choice(fleet.servers)].kill("at random")


def cut_off(fleet, rng):
    """host cut off"""
    (line := rng.choice(fleet.proxies)).fail(rng.choice(["down", "slow", "502"]))
    fleet.pause(rng.uniform(1, 5))
    line.mend()
