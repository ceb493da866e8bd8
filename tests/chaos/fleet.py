"""The machines under test, whose daemons and servers are started again whenever they die."""

import http.client
import json
import multiprocessing.connection
import os
import random
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from cruxd import __version__
from cruxd.system.paths import socket_address
from tests.chaos import launcher, talk
from tests.chaos.ledger import Ledger
from tests.support.proxy import Proxy, reserved_port
from tests.support.repos import git, make_repo
from tests.support.world import World

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.chaos.launcher"])
_BOOKKEEPING = threading.Lock()  # multiprocessing's list of children is not safe across threads
_AGENT = ["/bin/sh", str(Path(__file__).with_name("agent.sh"))]

# For each role, its steps, and the most of each that it may pass before its fuse blows.
_HOST = {"fork": 40, "fsync": 200, "link": 40, "rename": 40, "signal": 8}
_STEPS = {
    "daemon": _HOST | {"commit": 150},
    "host": _HOST,
    "server": {"commit": 300},
    "supervisor": {"fork": 1, "fsync": 6, "link": 1, "rename": 1},
    "canceller": {"fsync": 5, "link": 1, "rename": 1, "signal": 2},
}
PATIENCE = 120  # seconds without progress before something counts as lost


def _hanging_repo(path, ledger, kind, seconds, files):
    """A repo whose filter of this kind hangs on these files, and whose hook leaves a child."""
    repo = make_repo(path, {".gitattributes": "*.slow filter=slow\n", "first.slow": "x"})
    # The filter's parent is git, whose folder is the worktree, which is named for its thread.
    note = f"echo hung >>{ledger.path}/$(basename $(readlink /proc/$PPID/cwd)); "
    hang = note * (kind == "smudge") + f"sleep {seconds}"
    git(repo, "config", f"filter.slow.{kind}", f"case %f in {files}) {hang};; esac; cat")
    (hook := repo / ".git/hooks/post-checkout").parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nsleep 12 &\nsleep 2\n")
    hook.chmod(0o755)
    return repo


class Stopped(Exception):
    """The test is over, so whoever was waiting gives up."""


class Child:
    def __init__(self, fleet, role, world, args, fuse, seed):
        self._role, self._ledger = role, fleet.ledger
        log = world.home / f"{role}.log"
        given = (role, args, world.env, world.cwd, log, fuse, fleet.ledger, seed, fleet.sabotage)
        given, self.stopped = (*given, fleet.version), False
        self._process = _FORKS.Process(target=launcher.launch, args=given, daemon=True)
        with _BOOKKEEPING:
            self._process.start()

    def status(self, patience=0):
        """None while it lives."""
        multiprocessing.connection.wait([self._process.sentinel], patience)
        with _BOOKKEEPING:
            return self._process.exitcode

    def send(self, number):
        with _BOOKKEEPING:  # Its pid cannot be reused until it has been reaped.
            if self._process.exitcode is None:
                with suppress(ProcessLookupError):
                    os.kill(self._process.pid, number)

    def stop(self):
        self.stopped = True
        self.send(signal.SIGTERM)

    def kill(self, moment=None):
        if self.status() is None:
            if moment:
                self._ledger.killing(self._role, moment)
            self._process.kill()


class Fleet:
    def __init__(self, root, seed, sabotage, sandboxed):
        self.sandboxed, self.version, self.cramped = sandboxed, __version__, False
        self.root, self.seed, self.sabotage = root, seed, sabotage
        self.ledger = Ledger(root / "ledger")
        self.servers, self.hosts, self.proxies = [], [], []
        self.services = {}
        self.faults = []
        self.rounds = None  # of outages, in a layout that has them
        self.calm = False  # no more fuses, so that the audit can finish
        self.over = threading.Event()
        self.stack = ExitStack()

    def fault(self, text):
        self.faults.append(text)
        self.over.set()

    def pause(self, seconds):
        if self.over.wait(seconds):
            raise Stopped

    def start(self, role, world, args, rng):
        step, most = rng.choice(list(_STEPS[role].items()))
        fuse = launcher.Fuse(f"{rng.choice(['before', 'after'])} {step}", rng.randint(1, most))
        spared = self.calm or (role in ("supervisor", "canceller") and rng.random() < 0.4)
        return Child(self, role, world, args, None if spared else fuse, rng.random())

    def _machine(self, name):
        world = World(self.root / name)
        world.state.mkdir(0o700, parents=True)
        self.stack.callback(world.close)
        return world

    def add_server(self, name, database=None):
        world = self._machine(name)
        world.configure(server={"database": database or str(world.state / "crux.db")})
        port = self.stack.enter_context(reserved_port()).getsockname()[1]
        self.servers.append(world)
        self._serve("server", world, "server", "--listen", f"127.0.0.1:{port}")
        return port

    def add_host(self, name, ports=()):
        """With no ports, it is its own server."""
        world = self._machine(name)
        world.configure(
            worker={
                "command": _AGENT,
                "env": {"LEDGER": str(self.ledger.path)},
                "read": [Path(__file__).parent],
                "write": [self.ledger.path],
                "sandbox": self.sandboxed > 0,
            },
            limits={"max_workers": 16, "resume_after_crash": True, "unattended_usd_per_day": 0},
            projects={
                "web": {"repo": world.cwd, "sandbox": False},
                "boxed": {"repo": world.cwd},
                "slow": {
                    "repo": _hanging_repo(world.home / "slow", self.ledger, "clean", 12, "work.*")
                },
                "stuck": {
                    "repo": _hanging_repo(world.home / "stuck", self.ledger, "smudge", 3600, "*")
                },
                "talk": talk.project(self.root, world.home),
            },
            server={"database": str(world.state / "crux.db")},
            host={"name": world.home.name},
        )
        if ports:
            self.proxies.append(proxy := Proxy(*ports))
            self.stack.callback(proxy.close)
            token = self.call("POST", "/api/accounts/default/tokens")["token"]
            world.env |= {"CRUX_API_URL": proxy.url, "CRUX_API_TOKEN": token}
        else:
            self.servers.append(world)
        self.hosts.append(world)
        self._serve("host" if ports else "daemon", world, "daemon")

    def _serve(self, role, world, *args):
        def keep_up():
            rng = random.Random(f"{self.seed} {world.home.name}")
            while not self.over.is_set():
                child = self.services[world] = self.start(role, world, args, rng)
                while (status := child.status(0.1)) is None:
                    if self.over.is_set():
                        child.kill()
                # A server refuses to start while its database is away.
                expected = status == -signal.SIGKILL or (child.stopped and status in (0, -15))
                if not expected and not (role == "server" and status in (2, 5)):
                    self.fault(f"the {role} in {world.home} exited by itself, with {status}")
                self.over.wait(rng.choice([0, 0, 0, 0.3]))  # long enough for workers to end unseen

        self.in_background(keep_up)

    def in_background(self, task):
        def run():
            try:
                task()
            except Stopped:
                pass
            except Exception as error:
                self.fault(f"the test itself failed: {error!r}")
                raise

        thread = threading.Thread(target=run)
        thread.start()
        self.stack.callback(thread.join)
        return thread

    def call(self, method, path, **fields):
        """Asks any server until one answers. None is a refusal."""
        headers = {"Idempotency-Key": os.urandom(16).hex(), "Content-Type": "application/json"}
        body, deadline = json.dumps(fields) if fields else None, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            connection = http.client.HTTPConnection("cruxd")
            with (
                suppress(OSError, http.client.HTTPException),
                socket.socket(socket.AF_UNIX) as sock,
            ):
                connection.sock = sock
                sock.settimeout(30)
                sock.connect(socket_address(random.choice(self.servers).state))
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                reply = response.read()
                if response.status < 500:
                    return json.loads(reply) if response.status < 400 else None
            self.pause(0.1)
        self.fault(f"no server answered {method} {path}")
        raise Stopped

    def close(self):
        self.over.set()
        self.stack.close()
