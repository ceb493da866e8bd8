"""cruxd beside `claude --bg`, with bare `claude -p` as the floor.

All three run the same pinned claude against the same scripted API, each in a HOME and a repo of
its own. cruxd has its default settings, so its sandbox is on. The measuring happens in a network
namespace that has only loopback.

`claude --bg` gets two allowances. Its first-run questions are answered in advance, and when it asks
the model whether a session is done, the answer comes at once.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from statistics import median

import psutil

from benchmarks.supervising import MIB
from cruxd.host.branches.making import spares
from tests.support import real_claude
from tests.support.mock_api import Mock
from tests.support.repos import empty_repo, git
from tests.support.world import World, until

FILES, MANY_FILES = 5_000, 100_000
_ROUNDS, _ROUNDS_WITH_MANY = 5, 2
_KILLED, _KILL_PATIENCE = 3, 30
_KEY = "sk-ant-dummy-" + "0" * 20


class Task:
    """One prompt. The API holds its reply until `released` is set."""

    def __init__(self, name):
        self.name, self.prompt, self.report = name, f"TASK_{name} Say done.", f"REPORT_{name}"
        self.asked, self.released = threading.Event(), threading.Event()
        self.asked_at = self.replied_at = None


class Api(Mock):
    """Tells the tasks apart by their prompts, and notes when each asks and is answered."""

    def __init__(self):
        self.tasks, self._names = {}, map("t{}x".format, count())
        super().__init__([], port=0)

    def new_task(self):
        name = next(self._names)
        return self.tasks.setdefault(name, Task(name))

    def next_step(self, path, body):
        arrived = time.monotonic()
        named = re.search(r"(?:TASK|REPORT)_(t\d+x)", json.dumps(body.get("messages")))
        task = named and self.tasks[named[1]]
        if task and body.get("tools") and "count_tokens" not in path:
            task.asked_at = task.asked_at or arrived
            task.asked.set()
            task.released.wait()
            task.replied_at = time.monotonic()
            return {"text": task.report}
        if task and "which of four states" in json.dumps(body.get("system")):
            state = {"state": "working", "detail": "working", "tempo": "idle", "output": {}}
            if task.replied_at:
                state |= {"state": "done", "detail": task.report, "output": {"result": task.report}}
            return {"text": json.dumps(state), "side": True}
        return {"text": "ok", "side": True}


def _make_repo(path, files):
    """A packed repo with fifty small files in each folder, checked out and at rest."""
    empty_repo(path)
    stream = ["commit refs/heads/main\ncommitter t <t@example.invalid> 0 +0000\ndata 0\n"]
    for number in range(files):
        text = f"def f{number}(x):\n    return x + {number}\n" * 20
        name = f"src/p{number // 50}/m{number}.py"
        stream.append(f"M 644 inline {name}\ndata {len(text)}\n{text}\n")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=path, input="".join(stream), text=True, check=True
    )
    git(path, "reset", "--quiet", "--hard")
    time.sleep(1)  # Git rereads the files that are as new as its index.
    git(path, "status")


class Runner:
    """`submit` starts a task and returns its handle. `report` waits for the task to end."""

    def __init__(self, home, api, files=FILES):
        self.world, self.api, self.claude = World(home), api, real_claude.installed()
        self.claude_env = {
            "ANTHROPIC_API_KEY": _KEY,
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{api.server_port}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        (home / "tmp").mkdir()
        self.world.env |= {"TMPDIR": str(home / "tmp"), "SHELL": "/bin/bash"}
        _make_repo(self.world.cwd, files)

    def close(self):
        self.world.close()

    def start_claude(self, *args):
        path = f"{self.claude.parent}:{self.world.env['PATH']}"
        return subprocess.Popen(
            [self.claude, *args],
            cwd=self.world.cwd,
            env=self.world.env | self.claude_env | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )

    def tidy(self, handle):
        """Returns once nothing of a finished task would disturb the next timing."""

    def one_task(self):
        """Milliseconds until its command has returned and it has called the API, and to its end."""
        task, began = self.api.new_task(), time.monotonic()
        handle, returned = self.submit(task), time.monotonic()
        assert task.asked.wait(120), f"{self.name} never called the API"
        threading.Timer(1, task.released.set).start()  # By then the reader is waiting.
        report, seen = self.report(handle), time.monotonic()
        assert task.report in report, (self.name, report)
        self.tidy(handle)
        return {
            "command": (returned - began) * 1000,
            "start": (task.asked_at - began) * 1000,
            "end": (seen - task.replied_at) * 1000,
        }

    def after_kills(self):
        """Kills working agents, and returns how many tasks still report, and how soon."""
        tasks = [self.api.new_task() for _ in range(_KILLED)]
        handles = [self.submit(task) for task in tasks]
        assert all(task.asked.wait(120) for task in tasks), f"{self.name} did not run them at once"
        time.sleep(1)
        agents = self.agents()
        assert len(agents) == _KILLED, (self.name, agents)
        for agent in agents:
            agent.kill()
        killed = time.monotonic()
        psutil.wait_procs(agents, 0.2)
        for task in tasks:
            task.released.set()
        while True:
            reports = sum(
                task.report in self.report_so_far(handle)
                for task, handle in zip(tasks, handles, strict=True)
            )
            if reports == _KILLED or time.monotonic() > killed + _KILL_PATIENCE:
                return reports, time.monotonic() - killed
            time.sleep(0.2)


class Bare(Runner):
    name = "claude -p"

    def submit(self, task):
        return self.start_claude("-p", "--output-format", "json", task.prompt)

    def report(self, process):
        return process.communicate()[0]


class Cruxd(Runner):
    name = "cruxd"

    def __init__(self, *args):
        super().__init__(*args)
        self.world.config = {}
        self.world.configure(worker={"command": [self.claude], "env": self.claude_env})
        self.world.crux("ps")

    def submit(self, task):
        return self.world.json("spawn", "--new", task.prompt)["item"]

    def report(self, item):
        outcome = self.world.wait(item)
        return outcome["report"] or outcome["note"]

    def report_so_far(self, item):
        return self.world.api("GET", f"/api/items/{item}/outcome").get("report") or ""

    def tidy(self, item):
        until((self.world.state / "worktrees/web" / spares.NAME / "about").exists, 300)
        self.world.crux("wait", item, "--checked", status=None)

    def agents(self):
        found = []
        for process in psutil.Process(self.world.daemon().pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [process] * (process.cmdline()[:1] == [str(self.claude)])
        return [process for process in found if process.parent() not in found]

    def standing_processes(self):
        return self.world.processes()


class Background(Runner):
    name = "claude --bg"

    def __init__(self, *args):
        super().__init__(*args)
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [_KEY[-20:]], "rejected": []},
            "projects": {str(self.world.cwd): {"hasTrustDialogAccepted": True}},
        }
        (self.world.home / ".claude.json").write_text(json.dumps(answers))

    def _ask(self, *args):
        return self.start_claude(*args).communicate(timeout=120)[0]

    def _sessions(self):
        return json.loads(self._ask("agents", "--json", "--all"))

    def submit(self, task):
        said = self._ask("--bg", "--worktree", task.name, task.prompt)
        return re.search(r"backgrounded\W+([0-9a-f]{8})", said)[1]

    def report(self, session):
        """It has no command that waits, so its list is polled."""
        ended = ("done", "failed", "stopped", "blocked")
        until(lambda: any(s.get("id") == session and s["state"] in ended for s in self._sessions()))
        return self.report_so_far(session)

    def report_so_far(self, session):
        job = json.loads((self.world.home / ".claude/jobs" / session / "state.json").read_text())
        return f"{job.get('detail')} {job.get('output')}"

    def tidy(self, session):
        if len(self._sessions()) > 1:  # With no session left, its daemon would exit and go cold.
            self._ask("stop", session)
        time.sleep(0.7)  # It starts a spare process for the next session.

    def agents(self):
        busy = {s.get("pid") for s in self._sessions() if s.get("status") == "busy"}
        return [process for process in self.world.processes() if process.pid in busy]

    def standing_processes(self):
        """Its daemon and its spare. Sessions and their terminals are left out."""
        processes, pids = self.world.processes(), {s.get("pid") for s in self._sessions()}
        pids |= {process.ppid() for process in processes if process.pid in pids}
        return [process for process in processes if process.pid not in pids]


def _timings(runners, rounds):
    """The first task is kept apart, as it finds nothing warm or prepared. Then they take turns."""
    first = [runner.one_task()["start"] for runner in runners]
    turns = zip(*([runner.one_task() for runner in runners] for _ in range(rounds)), strict=True)
    return [
        {"first": cold} | {key: median(each[key] for each in times) for key in times[0]}
        for cold, times in zip(first, turns, strict=True)
    ]


def _measure_here(scratch):
    with Api() as api:
        with ExitStack() as stack:
            runners = [
                stack.enter_context(closing(kind(scratch / kind.__name__, api)))
                for kind in (Cruxd, Background, Bare)
            ]
            figures = dict(zip((r.name for r in runners), _timings(runners, _ROUNDS), strict=True))
            for runner in runners[:2]:
                own = figures[runner.name]
                own["memory"] = sum(p.memory_info().rss for p in runner.standing_processes()) / MIB
                own["reports"], own["recovery"] = runner.after_kills()
                runner.close()
        with closing(Cruxd(scratch / "many", api, MANY_FILES)) as runner:
            [figures[f"cruxd, {MANY_FILES:,} files"]] = _timings([runner], _ROUNDS_WITH_MANY)
    return figures


def measure(scratch):
    """The figures of each runner, by its name."""
    real_claude.installed()  # This may need the network.
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    here = [sys.executable, "-m", __spec__.name, scratch]
    env = {"PATH": os.environ["PATH"], "HOME": str(scratch)}
    return json.loads(subprocess.check_output([*offline, *here], env=env))


if __name__ == "__main__":
    print(json.dumps(_measure_here(Path(sys.argv[1]))))
