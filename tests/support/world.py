"""One user on one machine: a HOME of their own, an environment from nothing, and the real CLI."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from cruxd.system import identity, paths
from tests.support.databases import fresh_database

BIN = Path(sys.executable).parent
AGENT = [sys.executable, "-S", "-E", str(Path(__file__).with_name("agent.py"))]


def until(condition, seconds=30):
    """Waits for another process to make something true, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def script(*lines):
    """A brief that the scripted agent carries out."""
    return "A scripted task.\n" + "".join(f">>> {line}\n" for line in lines)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, default=str, ensure_ascii=False)


def merged(old, new):
    both = isinstance(old, dict) and isinstance(new, dict)
    return old | {key: merged(old.get(key), new[key]) for key in new} if both else new


class World:
    def __init__(self, home):
        self.home = home
        self.state = home / ".local/state/crux"
        self.config_dir = home / ".config/crux"
        self.cwd = home / "web"
        self.bin = BIN
        self.children = []
        for folder in (self.config_dir, self.cwd, home / "bin"):
            folder.mkdir(parents=True)
        # It shadows any real claude, so that no test can spend a contributor's money.
        (home / "bin/claude").write_text("#!/bin/sh\necho 'a test reached for claude' >&2\nexit 99")
        (home / "bin/claude").chmod(0o755)
        self.env = {"HOME": str(home), "PATH": f"{home}/bin:{BIN}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.config = {}
        self.configure(
            worker={"sandbox": False, "take_turns": False, "fix_rounds": 0, "command": AGENT},
            limits={
                "start_spacing": "0s",
                "starts_per_hour": 0,
                "failure_streak": 0,
                "resume_after_crash": False,
            },
            server={"database": fresh_database(self.state)},
        )

    def configure(self, **tables):
        """Merges tables into config.toml."""
        self.config = merged(self.config, tables)
        draft = self.config_dir / "draft"
        draft.write_text("".join(f"{key} = {toml(v)}\n" for key, v in self.config.items()))
        draft.rename(self.config_dir / "config.toml")

    def start(self, *args, cwd=None, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        child = subprocess.Popen(
            [self.bin / "cruxd", *map(str, args)],
            cwd=cwd or self.cwd,
            env=self.env | (env or {}),
            text=True,
            **pipes | options,
        )
        self.children.append(child)
        return child

    def crux(self, *args, status=0, input="", **options):
        """Runs a command to its end. `status=None` accepts any."""
        child = self.start(*args, stdin=subprocess.PIPE, **options)
        out, err = child.communicate(input, timeout=120)
        assert "Traceback" not in err, err
        assert status in (None, child.returncode), (child.returncode, out, err)
        return subprocess.CompletedProcess(args, child.returncode, out, err)

    def json(self, *args, **options):
        return json.loads(self.crux(*args, "--json", **options).stdout)

    def refused(self, *args, **options):
        return self.crux(*args, status=2, **options).stderr

    def api(self, method, path, **fields):
        """One request to a daemon that is up, with no process started for it."""
        with closing(http.client.HTTPConnection("cruxd")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(paths.socket_address(self.state))
            connection.request(method, path, json.dumps(fields) if fields else None)
            response = connection.getresponse()
            reply = json.load(response)
        assert response.status == 200, reply
        return reply

    def spawn(self, *lines, flags=()):
        """Queues a scripted task on a new thread, and returns the thread's number."""
        return self.json("spawn", "--new", script(*lines), *flags)["item"]

    def wait(self, item):
        return self.json("wait", item, status=None)

    def running(self, item):
        """The thread's row in `ps`, once its worker has a pid."""
        return until(lambda: [r for r in self.json("ps") if r["item"] == item and r["pid"]])[0]

    def marked(self, name):
        """What the agent passed to `mark`, once it has."""
        until((self.home / name).exists)
        return (self.home / name).read_text()

    def endings(self, item):
        types = [activity["type"] for activity in self.json("show", item)["activities"]]
        return [t for t in types if t in ("reported", "died", "unreadable", "cancelled")]

    def daemon(self):
        return identity.holder(self.state, "daemon")

    def processes(self, run=None):
        """Live processes that this world started, known by their HOME; or only a run's."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ()
                if env.get("HOME") == str(self.home) and run in (None, env.get("CRUX_RUN")):
                    found.append(process)
        return found

    def command_lines(self):
        """Those of the live processes. Any of them may end while the others are being read."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found.append(process.cmdline())
        return found

    def programs(self):
        return {os.path.basename(line[0]) for line in self.command_lines() if line}

    def close(self):
        while left := self.processes():
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
        for child in self.children:
            child.kill()
            child.wait()
            for pipe in filter(None, (child.stdin, child.stdout, child.stderr)):
                with suppress(OSError):
                    pipe.close()
        log = self.state / "daemon.log"
        faults = log.read_text() if os.access(log, os.R_OK) else ""
        assert "Traceback" not in faults, faults
