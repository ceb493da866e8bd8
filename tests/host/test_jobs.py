"""A real host, with the test playing its server over a direct link."""

import threading
from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.to_thread import current_default_thread_limiter

from cruxd.config import LiveConfig
from cruxd.contract.outcome import Cancel
from cruxd.host import link
from cruxd.host.runs.ending import stopping
from cruxd.host.runs.folder import Pids, RunFolder, Stopped
from cruxd.host.runs.supervisor import supervising
from cruxd.host.work import Host
from cruxd.protocol.hosts.polling import Errand, Reply, Work
from cruxd.system import children, files
from cruxd.system.errors import Refusal
from cruxd.system.linux.processes import Process
from tests.support.repos import git, make_repo, no_machine_config  # noqa: F401

pytestmark = pytest.mark.anyio
ID = "0123456789ab"


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


class Bench:
    """Hands out one errand until it has accepted a reply, as the server does."""

    def __init__(self, world):
        self.world, self.repo = world, make_repo(world.home / "repo")
        self.heard, self.trouble, self.errand = [], None, None

    def ask(self, gate, then="true"):
        command = f"printf . >>{self.world.home}/runs; {then}"
        project = {"repo": str(self.repo), "live_test": command, "deploy": command}
        self.world.configure(projects={"web": project})
        head = git(self.repo, "rev-parse", "HEAD")
        details = {"item": 1, "project": "web", "gate": gate, "head": head}
        self.errand = Errand(id=ID, task="try_gate", details=details)

    @property
    def runs(self):
        path = self.world.home / "runs"
        return len(path.read_text()) if path.exists() else 0

    async def perform(self, op):
        if isinstance(op, Reply):
            self.heard.append(op)
            if self.trouble:
                raise self.trouble
            self.errand = None
            return {}
        await anyio.sleep(0.02)
        return Work(turn=0, errands=(self.errand,) if self.errand and ID not in op.holding else ())

    @asynccontextmanager
    async def host(self):
        async with supervising(self.world.state) as supervisor, anyio.create_task_group() as tasks:
            host = Host(supervisor, link.direct(self.perform), LiveConfig(), tasks)
            host.recover([])
            tasks.start_soon(host.take_work)
            yield
            tasks.cancel_scope.cancel()

    async def settled(self):
        await until(lambda: not self.errand and not any(self.world.state.glob("jobs/*")))


@pytest.fixture
def bench(world, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(world.config_dir.parent))
    world.state.mkdir(parents=True, exist_ok=True)
    return Bench(world)


@pytest.mark.parametrize("trouble", [Refusal("Not now."), KeyError("a fault in a handler")])
async def test_an_answer_that_is_not_taken_is_sent_again_and_outlasts_a_restart(bench, trouble):
    bench.ask("deploy")
    bench.trouble = trouble
    async with bench.host():
        await until(lambda: len(bench.heard) >= 2)
    bench.trouble = None
    async with bench.host():
        await bench.settled()
    assert bench.runs == 1
    assert all(reply.answer == {"failure": None} for reply in bench.heard)


@pytest.mark.parametrize(("gate", "runs"), [("deploy", 1), ("live-test", 2)])
async def test_an_interrupted_job_is_repeated_only_if_it_may_be(bench, gate, runs):
    go = bench.world.home / "go"
    bench.ask(gate, f"until [ -e {go} ]; do sleep 0.05; done")
    async with bench.host():
        await until(lambda: bench.runs)
        # A slow job leaves the shared pool of threads to stopping and judging.
        assert current_default_thread_limiter().borrowed_tokens == 0
    go.touch()
    async with bench.host():
        await bench.settled()
    [reply] = bench.heard
    assert bench.runs == runs
    assert ("interrupted" in (reply.answer["failure"] or "")) == (gate == "deploy")


async def test_a_job_that_cannot_be_recorded_is_not_begun(bench):
    bench.ask("deploy")
    (bench.world.state / "jobs").touch()
    async with bench.host():
        await bench.settled()
    assert bench.runs == 0 and "Nothing was done" in bench.heard[0].refusal


async def test_stopping_a_run_scans_locks_and_syncs_off_the_event_loop(tmp_path, monkeypatch):
    threads = {}

    def spy(owner, name):
        real = getattr(owner, name)

        def call(*args, **options):
            threads.setdefault(name, set()).add(threading.current_thread())
            return real(*args, **options)

        monkeypatch.setattr(owner, name, call)

    for owner, name in ((stopping.MARKS, "carrying"), (files, "locked"), (files, "sync_dir")):
        spy(owner, name)
    folder = RunFolder(tmp_path, ID)
    folder.path.mkdir(parents=True)
    child = children.start(children.Command(["/bin/sleep", "60"], "/", {}), stdout=2, stderr=2)
    worker = Process.of_child(child.pid)
    why = Stopped(why="tombstone", cancel=Cancel(actor="user", note="x"))
    await stopping.stop(folder, Pids(worker, worker), why)
    assert children.wait(child, 10) == -15 and len(threads) == 3
    assert threading.current_thread() not in set().union(*threads.values())
