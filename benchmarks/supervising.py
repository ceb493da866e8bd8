"""Latency, throughput and the cost of waiting, for each contender in turn."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.contenders import QUIET, Cruxd, DurableFloor, available
from tests.support.world import script, until

MIB = 1 << 20


def timed(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def latencies(contender, seconds=4):
    """Median ms from asking to the worker's first act, and from its last to a waiting client."""
    starts, exits, deadline = [], [], time.monotonic() + seconds

    def when(action, *args):
        action(*args)
        return time.perf_counter()

    with ThreadPoolExecutor(1) as pool:
        while time.monotonic() < deadline or len(exits) < 7:
            running = pool.submit(when, (contender.home / "running").read_bytes)
            time.sleep(0.02)
            asked = time.perf_counter()
            handle = contender.submit("gated")
            starts.append(running.result() - asked)
            recorded = pool.submit(when, contender.wait, handle)
            time.sleep(random.uniform(0.03, 0.13))  # out of step with any polling loop
            with (contender.home / "go").open("wb", buffering=0) as go:
                released = time.perf_counter()
                go.write(b"\n")
            exits.append(recorded.result() - released)
    return median(starts) * 1000, median(exits) * 1000


def throughput(contender, runs=600):
    start, spent = time.perf_counter(), cpu_ms(contender.daemon)
    runs = contender.many(runs) or runs
    seconds, spent = time.perf_counter() - start, cpu_ms(contender.daemon) - spent
    return {"runs": runs / seconds, "run_cpu": spent / runs}


def cpu_ms(process):
    """From the process's CPU clock, as `clock_getcpuclockid` names it. It counts ended threads."""
    return time.clock_gettime(~process.pid << 3 | 2) * 1000


def beside_quiet_workers(contender):
    before = contender.daemon.memory_info().rss
    for _ in range(QUIET):
        contender.submit("quiet")
    until(lambda: (contender.home / "quiet").stat().st_size == QUIET, 120)
    time.sleep(2)
    spent = cpu_ms(contender.daemon)
    time.sleep(contender.quiet_seconds)
    spent = cpu_ms(contender.daemon) - spent
    figures = {"cpu": spent * 60 / contender.quiet_seconds, "memory": before / MIB}
    grown = contender.daemon.memory_info().rss - before
    keepers = [p for p in contender.daemon.children() if "keeper.sh" in p.cmdline()]
    figures["worker"] = (grown + sum(p.memory_full_info().pss for p in keepers)) / QUIET / 1024
    figures["ps"] = median(timed(lambda: contender.run(*contender.listing)) for _ in range(15))
    return figures


def measure(scratch):
    """The figures of each contender, by its name."""
    figures = {kind.name: _figures_of(kind, scratch) for kind in available()}
    figures["cruxd"]["tail"] = tail_latency(scratch)
    return figures


def _figures_of(kind, scratch):
    with kind(scratch / f"{kind.__name__}-busy") as contender:
        figures = dict(zip(("start", "exit"), latencies(contender), strict=True))
        if contender.many:
            figures |= throughput(contender)
    if issubclass(kind, DurableFloor):  # It lists nothing, and keeps a thread for each worker.
        return figures
    with kind(scratch / f"{kind.__name__}-quiet", slots=QUIET) as contender:
        return figures | beside_quiet_workers(contender)


def tail_latency(scratch):
    """Median ms from sending a post to reading its line from `crux tail`."""
    with Cruxd(scratch / "tail") as cruxd:
        item = cruxd.call("POST", "/api/items", project="web", text=script())["id"]
        tail = cruxd.world.start("tail", "--project", "web")
        tail.stdout.readline()

        def one():
            cruxd.call("POST", "/api/activities", item=item, text="ping")
            assert "ping" in tail.stdout.readline()

        return median(time.sleep(0.02) or timed(one) for _ in range(50))


def soak(scratch):
    """The daemon's memory, descriptors and zombies, as the runs add up."""
    with Cruxd(scratch / "soak") as cruxd:
        for runs in (500, 1000, 1500, 2000):
            cruxd.many(500)
            time.sleep(0.5)
            zombies = sum(child.status() == "zombie" for child in cruxd.daemon.children())
            memory = cruxd.daemon.memory_info().rss / MIB
            yield f"{runs:,} runs", memory, cruxd.daemon.num_fds(), zombies
