"""cruxd and its peers behind one interface, each in its best ordinary set-up.

All run the same `sh` worker, at most four at a time except for the quiet ones.
"""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import xmlrpc.client
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil

from tests.support.world import BIN, World, until

SLOTS, QUIET = 4, 200
WORKER = """\
case $1 in
gated) echo >"$HOME/running"; read -r _ <"$HOME/go" ;;
quiet) echo >>"$HOME/quiet"; exec sleep 3600 ;;
esac
echo '{"type":"result","subtype":"success","is_error":false,"result":"Done."}'
"""


class Contender:
    """`submit` starts a worker and returns its handle. `wait` returns once its end is recorded."""

    listing = None  # the command that lists what is running
    quiet_seconds = 8  # for which its CPU time is counted, which must cover all its timers

    def __init__(self, home, slots=SLOTS):
        self.world = World(home)
        self.home, self.slots = home, slots
        (home / "worker.sh").write_text(WORKER)
        (home / "quiet").touch()
        os.mkfifo(home / "running")
        os.mkfifo(home / "go")

    def __enter__(self):
        self.daemon = psutil.Process(self.start())
        return self

    def __exit__(self, *_):
        self.world.close()

    def command(self, mode):
        return ["/bin/sh", str(self.home / "worker.sh"), mode]

    def background(self, *argv):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.world.children.append(
            subprocess.Popen(argv, env=self.world.env, cwd=self.home, **quiet)
        )
        return self.world.children[-1].pid

    def run(self, *argv):
        done = subprocess.run(
            argv, env=self.world.env, cwd=self.home, capture_output=True, check=True
        )
        return done.stdout.decode().strip()

    def many(self, runs):
        for handle in [self.submit("trivial") for _ in range(runs)]:
            self.wait(handle)


class Cruxd(Contender):
    """Its defaults, fsyncs included, with only the start limits off. One HTTP connection."""

    name, listing = "cruxd", [BIN / "cruxd", "ps"]
    quiet_seconds = 30  # Its host asks for work afresh that often.

    def start(self):
        modes = ("gated", "trivial", "quiet")
        self.world.configure(
            limits={"max_workers": self.slots},
            projects={m: {"repo": self.home, "command": self.command(m)} for m in modes},
        )
        self.world.crux("unpause")
        self.http = http.client.HTTPConnection("cruxd")
        self.http.sock = socket.socket(socket.AF_UNIX)
        self.http.sock.connect(str(self.world.state / "crux.sock"))
        return self.world.daemon().pid

    def call(self, method, path, **fields):
        self.http.request(method, path, json.dumps(fields).encode() if fields else None)
        return json.load(self.http.getresponse())

    def submit(self, mode):
        return self.call("POST", "/api/runs", new=mode, project=mode)["item"]

    def wait(self, item):
        assert self.call("GET", f"/api/items/{item}/outcome?wait=60")["ending"] == "reported"


class DurableFloor(Contender):
    """The least that a durable supervisor in Python does: one fsync at each end of a run."""

    name = "durable floor"
    PROGRAM = """\
import os, sys
from concurrent.futures import ThreadPoolExecutor
log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_DSYNC)
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
def run(argv):
    os.write(log, b"started\\n")
    os.waitpid(os.posix_spawn(argv[0], argv, os.environ, file_actions=quiet), 0)
    os.write(log, b"ended\\n")
    os.write(1, b"ended\\n")
with ThreadPoolExecutor(int(sys.argv[1])) as slots:
    for line in sys.stdin:
        slots.submit(run, line.split())
"""

    program = ("-c", PROGRAM)

    def start(self):
        argv = [sys.executable, *self.program, str(self.slots)]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self.process = subprocess.Popen(argv, env=self.world.env, cwd=self.home, text=True, **pipes)
        self.world.children.append(self.process)
        return self.process.pid

    def submit(self, mode):
        print(*self.command(mode), file=self.process.stdin, flush=True)

    def wait(self, _handle):
        assert self.process.stdout.readline() == "ended\n"


class RecordsAlone(DurableFloor):
    name, program = "records alone", (Path(__file__).with_name("records_alone.py"),)


class Supervisord(Contender):
    """Programs declared in advance, `startsecs=0`, XML-RPC on a unix socket, an event listener."""

    name = "supervisord"
    LISTENER = """\
import sys
with open(sys.argv[1], "w", buffering=1) as events:
    while print("READY", flush=True) or (header := sys.stdin.readline()):
        print(sys.stdin.read(int(header.rpartition("len:")[2])), file=events)
        print("RESULT 2\\nOK", end="")
"""

    def start(self):
        from supervisor.xmlrpc import SupervisorTransport

        home, self.quiet = self.home, count()
        sizes = {"quiet": QUIET} if self.slots > SLOTS else {"gated": 1, "trivial": SLOTS}
        programs = "".join(
            f"[program:{mode}]\ncommand={' '.join(self.command(mode))}\nnumprocs={size}\n"
            "process_name=%(process_num)d\nautostart=false\nautorestart=false\nstartsecs=0\n"
            for mode, size in sizes.items()
        )
        (home / "listener.py").write_text(self.LISTENER)
        os.mkfifo(home / "events")
        (home / "s.conf").write_text(
            f"[supervisord]\nnodaemon=true\nminfds=4096\nchildlogdir={home}\n"
            f"[unix_http_server]\nfile={home}/s.sock\n"
            f"[supervisorctl]\nserverurl=unix://{home}/s.sock\n[rpcinterface:supervisor]\n"
            "supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
            f"[eventlistener:exits]\ncommand={sys.executable} {home}/listener.py {home}/events\n"
            f"events=PROCESS_STATE_EXITED\nbuffer_size=1000\n{programs}"
        )
        self.listing = [BIN / "supervisorctl", "-c", home / "s.conf", "status"]
        pid = self.background(BIN / "supervisord", "-c", home / "s.conf")
        self.events = (home / "events").open()
        transport = SupervisorTransport(None, None, f"unix://{home}/s.sock")
        self.rpc = xmlrpc.client.ServerProxy("http://127.0.0.1", transport).supervisor
        until(lambda: self.rpc.getProcessInfo("exits")["statename"] == "RUNNING")
        return pid

    def submit(self, mode):
        self.rpc.startProcess(f"{mode}:{next(self.quiet) if mode == 'quiet' else 0}", False)

    def wait(self, _handle):
        assert "groupname:gated" in self.events.readline()

    def many(self, runs):
        """Polls, which for a burst is far quicker than its once-a-second events."""
        while True:
            slots = [p for p in self.rpc.getAllProcessInfo() if p["group"] == "trivial"]
            free = [p["name"] for p in slots if p["statename"] in ("STOPPED", "EXITED")]
            if not runs and len(free) == SLOTS:
                return
            for name in free[:runs]:
                self.rpc.startProcess(f"trivial:{name}", False)
                runs -= 1


class Circus(Contender):
    """`check_delay = 0.1`, a watcher for each run, and its ZeroMQ events."""

    name, many = "circus", None  # it has no queue

    def start(self):
        import zmq
        from circus.client import CircusClient

        home, self.names = self.home, count()
        (home / "c.ini").write_text(
            f"[circus]\ncheck_delay=0.1\nendpoint=ipc://{home}/c.sock\n"
            f"pubsub_endpoint=ipc://{home}/p.sock\nmulticast_endpoint=\n"
        )
        self.listing = [BIN / "circusctl", "--endpoint", f"ipc://{home}/c.sock", "status"]
        pid = self.background(BIN / "circusd", home / "c.ini")
        until((home / "p.sock").exists)
        self.client = CircusClient(endpoint=f"ipc://{home}/c.sock")
        self.events = zmq.Context.instance().socket(zmq.SUB)
        self.events.setsockopt(zmq.SUBSCRIBE, b"watcher.")
        self.events.connect(f"ipc://{home}/p.sock")
        time.sleep(0.5)
        return pid

    def submit(self, mode):
        name, (cmd, *args) = f"w{next(self.names)}", self.command(mode)
        add = {
            "name": name,
            "cmd": cmd,
            "args": args,
            "start": True,
            "options": {"respawn": False, "copy_env": True},
        }
        while self.client.send_message("add", **add)["status"] != "ok":  # it is busy checking
            time.sleep(0.001)
        return name

    def wait(self, name):
        # A worker that exits in the middle of a check is dropped with no `reap`.
        ends = (f"watcher.{name}.reap", f"watcher.{name}.stop")
        while self.events.recv_multipart()[0].decode() not in ends:
            pass


class Pueue(Contender):
    """Through its command line, which is its only public interface."""

    name = "pueue"

    def start(self):
        self.pueue = shutil.which("pueue")
        self.listing = [self.pueue, "status"]
        pid = self.background(shutil.which("pueued"))
        while True:
            with suppress(subprocess.CalledProcessError):
                self.run(self.pueue, "parallel", str(self.slots))
                return pid

    def submit(self, mode):
        return self.run(self.pueue, "add", "--print-task-id", "--", *self.command(mode))

    def wait(self, task):
        self.run(self.pueue, "wait", "--quiet", task)

    def many(self, runs):
        for _ in range(min(runs, 100)):
            self.submit("trivial")
        self.run(self.pueue, "wait", "--quiet")
        return min(runs, 100)


class TaskSpooler(Contender):
    """Through its command line, which is its only public interface."""

    name, listing = "task-spooler", ["tsp"]

    def start(self):
        self.world.env |= {"TS_SOCKET": str(self.home / "t.sock"), "TMPDIR": str(self.home)}
        self.run("tsp", "-S", str(self.slots))
        return self.world.processes()[0].pid

    def submit(self, mode):
        return self.run("tsp", *self.command(mode))

    def wait(self, job):
        self.run("tsp", "-w", job)

    def many(self, runs):
        for job in [self.submit("trivial") for _ in range(runs)][-SLOTS:]:
            self.wait(job)


def available():
    optional = {"pueued": Pueue, "tsp": TaskSpooler}
    installed = (kind for program, kind in optional.items() if shutil.which(program))
    return [Cruxd, RecordsAlone, DurableFloor, Supervisord, Circus, *installed]
