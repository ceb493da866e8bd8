"""Simulated hosts against real servers and a throwaway PostgreSQL, all on loopback.

`python -m benchmarks.load` prints the table in docs/scaling.md, and fails if anything was lost.
"""

import argparse
import asyncio
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import aiohttp
import psutil
import uvloop

from cruxd.contract.outcome import Outcome
from cruxd.host.link import Link, send_over_http
from cruxd.protocol.hosts.limits import Limits
from cruxd.protocol.hosts.polling import Deliver, Offer, Started, TakeWork
from cruxd.protocol.runs.operations import Spawn
from tests.support.office import NO_LIMITS
from tests.support.postgres import Cluster, free_port
from tests.support.world import World, until

PROJECTS = [f"project{n}" for n in range(10)]  # every host offers them all: the worst case
CLIENTS = 8  # at once, when going flat out
ENDINGS = ("reported", "died", "unreadable", "cancelled")


class Load:
    """Plays the hosts and their users, and keeps its own record of what they saw."""

    def __init__(self, session, urls):
        self.session = session
        self.urls = urls
        self.clients = [Link(partial(send_over_http, session, url)) for url in urls]
        self.client = itertools.cycle(self.clients).__next__
        self.projects = itertools.cycle(PROJECTS)
        self.spawned, self.starts, self.endings = [], Counter(), defaultdict(list)
        self.holders = {}  # for each open run, the set of runs that its host holds
        self.handed, self.running, self.tailed = (defaultdict(asyncio.Future) for _ in range(3))
        self.seconds = defaultdict(list)

    async def get(self, path, server=0, **query):
        async with self.session.get(self.urls[server] + path, params=query) as response:
            response.raise_for_status()
            return await response.json()

    async def host(self, number, slots, tasks):
        limits = Limits(**NO_LIMITS | {"max_workers": slots})
        offer = Offer(name=f"host{number}", projects=dict.fromkeys(PROJECTS), limits=limits)
        client, turn, holding = self.clients[number % len(self.clients)], 0, set()

        async def start(run):
            await client.call(Started(run=run, pid=1, session_id=run, workdir="/code"))
            _note(self.running[run])

        while True:
            poll = TakeWork(host=f"{number:012x}", turn=turn, offer=offer, holding=holding, wait=30)
            work = await client.call(poll)
            turn = work.turn
            assert not work.missing, f"the server gave {offer.name} runs that it never got"
            for job in work.start:
                self.starts[job.run] += 1
                holding.add(job.run)
                self.holders[job.run] = holding
                _note(self.handed[job.run])
                tasks.create_task(start(job.run))

    async def tail(self):
        """Asks each server in turn, with the one cursor."""
        cursor = 0
        for server in itertools.cycle(range(len(self.urls))):
            page = await self.get("/api/events", server, after=cursor, wait=30)
            cursor = page["cursor"]
            for event in page["events"]:
                if event["type"] in ENDINGS:
                    self.endings[event["run"]].append(event["text"])
                    _note(self.tailed[event["run"]])

    async def spawn(self):
        op = Spawn(new="A simulated task. " * 50, project=next(self.projects))
        self.spawned.append((await self.client().call(op))["run"])
        return self.spawned[-1]

    async def end(self, run):
        report = f"The report of {run}. " * 50
        outcome = Outcome(run=run, ending="reported", report=report, session_id=run, seconds=1)
        await self.client().call(Deliver(run=run, outcome=outcome))
        self.holders.pop(run).discard(run)

    async def time_spawn(self, label):
        began = time.perf_counter()
        run = await self.spawn()
        self.seconds[label].append(await self.handed[run] - began)
        await self.running[run]

    async def time_end(self, label):
        began, run = time.perf_counter(), next(iter(self.holders))
        await self.end(run)
        self.seconds[label].append(await self.tailed[run] - began)

    async def time_get(self, label, path):
        began = time.perf_counter()
        reply = await self.get(path)
        self.seconds[label].append(time.perf_counter() - began)
        return reply

    async def flat_out(self, label, step, arguments):
        """`CLIENTS` callers share the work."""
        left = iter(arguments)

        async def caller():
            for argument in left:
                began = time.perf_counter()
                await step(*argument)
                self.seconds[label].append(time.perf_counter() - began)

        await asyncio.gather(*(caller() for _ in range(CLIENTS)))

    async def drive(self, hosts, runs, samples):
        """Returns the runs started, and those ended, in a second."""
        while len(await self.get("/api/hosts")) < hosts:
            await asyncio.sleep(0.1)
        for _ in range(samples):
            await self.time_spawn("Spawn → a host has it, every host waiting")

        began, rest = time.perf_counter(), runs - samples
        await self.flat_out(f"Spawn, {CLIENTS} clients flat out", self.spawn, [()] * rest)
        await asyncio.gather(*(self.running[run] for run in self.spawned))
        started = rest / (time.perf_counter() - began)

        for _ in range(max(samples // 10, 2)):
            rows = await self.time_get(f"`ps` of {runs:,} runs", "/api/runs")
            assert Counter(row["state"] for row in rows) == {"running": runs}
            rows = await self.time_get(f"`hosts` of {hosts} hosts", "/api/hosts")
            assert all(row["workers"] <= row["max_workers"] for row in rows)
        for _ in range(samples):
            await self.time_end(f"Outcome → a tail has it, {runs:,} open")
            await self.time_spawn(f"Spawn → a host has it, {runs:,} open")

        began, open_runs = time.perf_counter(), [(run,) for run in self.holders]
        await self.flat_out(f"Outcome, {CLIENTS} clients flat out", self.end, open_runs)
        await asyncio.gather(*(self.tailed[run] for run in self.spawned))
        ended = runs / (time.perf_counter() - began)
        assert await self.get("/api/runs") == []
        return started, ended

    def faults(self):
        """The runs that did not start exactly once, and end exactly once with their own report."""
        return [
            run
            for run in {*self.spawned, *self.starts, *self.endings}
            if self.starts[run] != 1
            or [f"The report of {run}." in text for text in self.endings[run]] != [True]
        ]


def _note(moment):
    if not moment.done():
        moment.set_result(time.perf_counter())


@contextmanager
def serving(database, count):
    """Yields the servers' processes and URLs, and a token."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        processes, urls = [], []
        for number in range(count):
            world, port = World(folder / str(number)), free_port()
            stack.callback(world.close)
            flags = ("--listen", port, "--database", database or world.state / "crux.db")
            processes.append(world.start("server", *flags, stdout=subprocess.DEVNULL, stderr=2))
            until((world.state / "crux.sock").exists, 60)
            urls.append(f"http://127.0.0.1:{port}")
        yield processes, urls, world.json("account", "token")["token"]


@asynccontextmanager
async def loaded(urls, token, hosts, slots):
    async with (
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers={"Authorization": f"Bearer {token}"}
        ) as session,
        asyncio.TaskGroup() as tasks,
    ):
        load = Load(session, urls)
        endless = [load.tail(), *(load.host(number, slots, tasks) for number in range(hosts))]
        endless = [tasks.create_task(job) for job in endless]
        yield load
        for task in endless:
            task.cancel()


def measure(database, *, servers, hosts, runs, samples, limit):
    """Returns the report. Nothing is retried, so one failed request fails it all."""

    async def run(urls, token):
        async with asyncio.timeout(limit), loaded(urls, token, hosts, -(-runs // hosts)) as load:
            return load, await load.drive(hosts, runs, samples)

    with serving(database, servers) as (processes, urls, token):
        load, (started, ended) = uvloop.run(run(urls, token))
        usage = [psutil.Process(process.pid) for process in processes]
        cpu = sum(sum(process.cpu_times()[:2]) for process in usage)
        memory = max(process.memory_info().rss for process in usage)
    assert not load.faults(), f"lost or repeated: {load.faults()}"

    lines = ["| Latency, in ms | Samples | Median | 99th percentile |", "|---|--:|--:|--:|"]
    for label, seconds in load.seconds.items():
        cuts = statistics.quantiles(seconds, n=100, method="inclusive")
        lines += [f"| {label} | {len(seconds):,} | {cuts[49] * 1e3:.1f} | {cuts[98] * 1e3:.1f} |"]
    lines += [
        "",
        f"All {len(load.spawned):,} runs started once and ended once. Flat out, {started:.0f} "
        f"started a second, and {ended:.0f} ended a second.",
        f"The servers used {cpu / len(load.spawned) * 1e3:.1f} ms of CPU a run, and at most "
        f"{memory / 2**20:.0f} MiB each.",
    ]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=200)
    parser.add_argument("--runs", type=int, default=5000, help="open at once")
    parser.add_argument("--servers", type=int, default=2)
    parser.add_argument("--samples", type=int, default=200, help="of each single latency")
    parser.add_argument("--limit", type=float, default=900, help="seconds before it gives up")
    parser.add_argument("--sqlite", action="store_true", help="one server on a SQLite file")
    options = vars(parser.parse_args())
    if min(options["hosts"], options["servers"]) < 1 or not 2 <= options["samples"] <= (
        options["runs"] - 2
    ):
        parser.error("it needs a host, a server, two samples, and two more runs than samples")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}", file=sys.stderr)
    if options.pop("sqlite"):
        return print(measure(None, **options | {"servers": 1}))
    with Cluster(durable=True) as cluster:
        return print(measure(cluster.database("load"), **options))


if __name__ == "__main__":
    main()
