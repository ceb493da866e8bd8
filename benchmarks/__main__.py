"""Runs every part, or only those that are named, and ends with each goal as met or missed.

A part prints its own table, and returns the figures that benchmarks/goals.py needs of it.
"""

import compileall
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest

import cruxd
from benchmarks import (
    confining,
    detecting,
    goals,
    reviewing,
    side_by_side,
    supervising,
)
from benchmarks import floods as flooding
from benchmarks import forges as following
from benchmarks import merging as landing
from benchmarks import scale as scaling
from benchmarks import steering as saying
from benchmarks.tables import by_contender, table


def claude(scratch):
    figures = side_by_side.measure(scratch)
    measures = {
        "first": "The first task's start, with nothing prepared, ms",
        "start": "Start to the first API request, ms",
        "command": "Of that, until the command that starts it has returned, ms",
        "end": "Last API reply to the outcome, ms",
        "memory": "Idle memory, MiB",
        "reports": "Reports after three agents are killed",
        "recovery": "Seconds until then",
    }
    by_contender(figures, measures)
    return figures


def peers(scratch):
    figures = supervising.measure(scratch)
    measures = {
        "start": "Spawn by API to running, ms",
        "exit": "Worker exit to waiting client, ms",
        "runs": "Trivial runs a second",
        "run_cpu": "Its own CPU for each, ms",
        "cpu": "CPU beside 200 quiet workers, ms a minute",
        "ps": "Listing 200 workers from the shell, ms",
        "memory": "Daemon memory, MiB",
        "worker": "Memory for each worker, with any keeper, KiB",
        "tail": "Post to line from `crux tail`, ms",
    }
    by_contender(figures, measures)
    return figures


def readers(scratch):
    rows = list(detecting.measure(scratch))
    table(["200 MB of real output", "MB/s", "Peak memory, MiB"], rows)
    return {name: speed for name, speed, _ in rows}


def floods(scratch):
    rows = list(flooding.measure(scratch))
    table(["A flood of 50 MB", "MB/s", "Longest stall of the event loop, ms"], rows)
    return min((speed, name) for name, speed, _ in rows)


def merging(scratch):
    rows = landing.measure(scratch)
    table(["Measure", "Seconds"], [(label, f"{seconds:.2f}") for label, seconds in rows])
    return rows[-1][1] / landing.TEST_SECONDS


def scale(scratch):
    best = scaling.measure(scratch)
    table(*scaling.summary(best))
    return [
        (name, times[0], max(times[1:3]))
        for (kind, name), times in best.items()
        if kind in ("read", "page", "duty")
    ]


def sandbox(scratch):
    table(*confining.measure(scratch))


def steering(scratch):
    table(["Measure", "ms"], saying.measure(scratch))


def review(scratch):
    table(*reviewing.measure(scratch))


def forges(scratch):
    rows = [(*row, f"{row[2] / following.ALLOWANCE:.1%}") for row in following.measure(scratch)]
    table(["100 open pull requests", "Requests", "Not 304", "Of GitHub's allowance"], rows)


def soak(scratch):
    table(["After", "Memory, MiB", "Descriptors", "Zombies"], supervising.soak(scratch))


PARTS = {
    part.__name__: part
    for part in (
        *(claude, peers, readers, floods, merging, scale),
        *(sandbox, steering, review, forges, soak),
    )
}


_PATIENCE = 300  # seconds for one part


def _give_up(*_):
    raise TimeoutError(f"The part took more than {_PATIENCE} s.")


def _figures_of(part):
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE, 20)  # It repeats, as a clean-up can hang too.
    try:
        # /tmp may be held in memory, which would make every fsync free.
        with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="cruxd-") as folder:
            return part(Path(folder))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def main(names):
    if unknown := set(names) - PARTS.keys():
        return f"There is no part named {min(unknown)}. Choose from {', '.join(PARTS)}."
    compileall.compile_dir(Path(cruxd.__file__).parent, quiet=1)  # pip does this for the peers.
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}")
    figures, began = {}, time.monotonic()
    for name in names:
        print(f"\n## {name} (at {time.monotonic() - began:.0f} s)\n", flush=True)
        try:
            figures[name] = _figures_of(PARTS[name])
        except (Exception, pytest.skip.Exception):
            traceback.print_exc()
    print(f"\n## Goals (at {time.monotonic() - began:.0f} s)\n")
    table(goals.HEADER, goals.rows(figures))
    failed = [name for name in names if name not in figures]
    return f"These parts failed: {', '.join(failed)}." if failed else 0


sys.exit(main(sys.argv[1:] or list(PARTS)))
