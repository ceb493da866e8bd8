"""Takes runs through a fleet while meddling with them, then audits what the threads say."""

import signal
import time
from collections import Counter
from contextlib import suppress
from itertools import product
from random import Random

import psutil

from tests.chaos import oracle, talk
from tests.chaos.fleet import PATIENCE, Stopped

_AT_ONCE = 24
_TALKS_AT_ONCE = 2
_EXIT_STATUS = {"reported": 0, "died": 1, "unreadable": 3, "cancelled": 4}


class Trial:
    def __init__(self, fleet, bound):
        self.bound = bound  # the seconds within which a deadline or a cancel must end a run
        self.slowest = 0
        self.first_runs = {}
        self.fleet, self.ledger = fleet, fleet.ledger
        self.outcomes = {}  # by thread; None where a supervisor died before it opened the run
        self.plans = {}
        self.talks = []  # the number of messages in each
        self.endings = Counter(dict.fromkeys(_EXIT_STATUS, 0))

    def run(self, enough, on_progress):
        numbers = iter(range(10**9))

        def one_after_another():
            while not enough():
                self.fleet.pause(0)
                rng = Random(f"{self.fleet.seed} {next(numbers)}")
                self._one(oracle.Plan.draw(rng, self.fleet.sandboxed, self.fleet.cramped))

        def talk_after_talk():
            while not enough():
                self.talks.append(talk.converse(self.fleet, f"{self.fleet.seed} {next(numbers)}"))

        tasks = [one_after_another] * _AT_ONCE + [talk_after_talk] * _TALKS_AT_ONCE
        for thread in [self.fleet.in_background(task) for task in tasks]:
            while thread.join(10) or thread.is_alive():
                on_progress()
        with suppress(Stopped):
            self.fleet.pause(0)
            self._audit()

    def _one(self, plan):
        fleet, rng = self.fleet, Random(plan.seed)
        host, supervisor = rng.choice(fleet.hosts), None
        if plan.foreground:
            item = fleet.call("POST", "/api/items", project=plan.project, text=plan.brief())["id"]
            args = ["supervise", item, "--timeout", f"{plan.timeout or 7200}s"]
            supervisor = fleet.start("supervisor", host, args, rng)
        else:
            task = {"project": plan.project, "new": plan.brief()}
            queued = fleet.call("POST", "/api/runs", **task, options={"timeout": plan.timeout})
            item = queued["item"]
            self.first_runs[item] = queued["run"]
        self.plans[item] = plan
        if fleet.cramped:
            self.ledger.note(item, "disk-full")
        try:
            if supervisor:
                self._until(item, lambda: self._begun(item) or supervisor.status() is not None)
                if rng.random() < 0.2:
                    supervisor.kill("at random")
            self._see_end(item, supervisor, self._meddle(item, plan, host, supervisor, rng))
        finally:
            if supervisor:
                supervisor.kill()

    def _meddle(self, item, plan, host, supervisor, rng):
        """Returns the time at which the run had to end, if there is one."""
        fleet, due = self.fleet, []

        def under_way():
            if self._begun(item) or (plan.project == "stuck" and self._folder(item)):
                return True
            return supervisor.status() is not None if supervisor else self._has_ended(item)

        if plan.timeout and plan.project != "stuck":
            self._until(item, under_way)
            due.append(time.monotonic() + plan.timeout)
        for delay, what in plan.meddling:
            if what != "kill service" and (what != "cancel" or rng.random() < 0.7):
                self._until(item, under_way)
            fleet.pause(delay)
            if what == "cancel":
                self._cancel(item, host, rng)
                due.append(time.monotonic())
            elif what == "kill service":
                rng.choice(list(fleet.services.values())).kill("at random")
            elif what == "suspend supervisor":
                self.ledger.note("outages", "supervisor suspended")
                supervisor.send(signal.SIGSTOP)
            else:
                self._signal(item, *what.split())
        return min(due, default=None)

    def _until(self, item, condition):
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if time.monotonic() > deadline:
                self._fault(item, "lost: it has not ended")
            self.fleet.pause(0.03)
        return value

    def _begun(self, item):
        return self.ledger.runs(item, "started")

    def _has_ended(self, item):
        return (outcome := self._outcome(item, 0.2)) and outcome["ending"]

    def _folder(self, item):
        for run in self._begun(item)[:1] or [self.first_runs.get(item, "none")]:
            for host, place in product(self.fleet.hosts, ("open", "delivered")):
                if (folder := host.state / "runs" / place / run).exists():
                    return folder

    def _process(self, item, role):
        """The first run's keeper or worker, if it lives. In a sandbox, neither knows its pid."""
        with suppress(FileNotFoundError, IndexError):
            if folder := self._folder(item):
                stat = (folder / "pids").read_text().splitlines()[role == "worker"]
                return self.ledger.process(item, int(stat.split()[0]))

    def _cancel(self, item, host, rng):
        # A cancel that comes after the worker's end may not change its outcome.
        late = "finished" in self.ledger.lines(item) and not self._process(item, "worker")
        self.ledger.note(item, "late-cancel" if late else "cancel")
        if rng.random() < 0.3:
            canceller = self.fleet.start("canceller", host, ["cancel", item, "--note", "x"], rng)
            try:
                self._until(item, lambda: canceller.status(0.5) is not None)
            finally:
                canceller.kill()
            if canceller.status() == 0:
                return
        self.fleet.call("POST", f"/api/items/{item}/cancel", note="x")

    def _signal(self, item, verb, role):
        if not (self._begun(item) and (process := self._process(item, role))):
            return
        with suppress(psutil.NoSuchProcess):
            if verb == "kill":
                self.ledger.note(item, "keeper-killed")
                process.kill()
                self.ledger.killing(role, "at random")
            else:
                process.suspend()
                self.ledger.note("outages", f"{role} suspended")

    def _see_end(self, item, supervisor, due):
        status = None
        if self._begun(item) or not supervisor:  # Its supervisor may be suspended until then.
            self._until(item, lambda: self._has_ended(item))
            late = time.monotonic() - due if due else 0
            if self.ledger.lines(item)[-1:] == ["hung"]:
                hung_for = time.time() - (self.ledger.path / str(item)).stat().st_mtime
                late = max(late, hung_for - self.plans[item].timeout)
            self.slowest = max(self.slowest, late)
            if late > self.bound:
                self._fault(item, f"overdue: it ended {late:.0f} s after its deadline or cancel")
        if supervisor:
            supervisor.send(signal.SIGCONT)
            self._until(item, lambda: supervisor.status(0.5) is not None)
            # It refuses, with 2, to begin on a full disk or with a server of another version.
            status = supervisor.status()
            if status in (-signal.SIGKILL, 5) or (status == 2 and not self._begun(item)):
                self.ledger.note(item, "supervisor-gone")
                status = None
        outcome = None
        if status is not None or not supervisor or self._outcome(item, 0):
            outcome = self._until(item, lambda: (o := self._outcome(item, 1)) and o["ending"] and o)
            if status not in (None, _EXIT_STATUS[outcome["ending"]]):
                self._fault(item, f"supervise exited {status} on {outcome['ending']}")
            self._judge(item, outcome)
            if left := self._left_by(item, outcome["run"]):
                self._fault(item, f"process left: {left}")
            self.endings[outcome["ending"]] += 1
        self.outcomes[item] = outcome

    def _outcome(self, item, wait):
        run = f"&run={self.first_runs[item]}" if item in self.first_runs else ""
        return self.fleet.call("GET", f"/api/items/{item}/outcome?wait={wait}{run}")

    def _left_by(self, item, run):
        if self.plans[item].litter:
            return [process for host in self.fleet.hosts for process in host.processes(run)]
        return self._process(item, "worker")

    def _judge(self, item, outcome):
        for fault in oracle.faults(self.plans[item], self.ledger.lines(item), outcome):
            self._fault(item, fault)

    def _fault(self, item, text):
        story = "; ".join(self.ledger.lines(item))
        self.fleet.fault(f"#{item} {text}\n    {self.plans.get(item)}\n    ledger: {story}")
        raise Stopped

    def _audit(self):
        """Looks again once all is quiet, as a second start or ending could have come late."""
        fleet = self.fleet
        fleet.calm = True
        self._until("all", lambda: not fleet.call("GET", "/api/runs"))
        self._until(
            "outbox", lambda: not any(any(h.state.glob("runs/open/*")) for h in fleet.hosts)
        )
        for item, outcome in self.outcomes.items():
            # The request of a supervisor that was killed may have been served after its death.
            outcome = outcome or self._outcome(item, 0)
            activities = fleet.call("GET", f"/api/items/{item}")["activities"]
            posted = [(a["run"], a["type"]) for a in activities if a["type"] in _EXIT_STATUS]
            first = [(outcome["run"], outcome["ending"])] if outcome else []
            if posted[:1] != first or len(dict(posted)) < len(posted):
                self._fault(item, f"lost or doubled: its thread has the endings {posted}")
            if outcome:
                self._judge(item, outcome)
                plan, lines = self.plans[item], self.ledger.lines(item)
                for fault in oracle.faults_of_resumes(plan, lines, outcome, posted[1:]):
                    self._fault(item, fault)
                for _ in posted[1:]:
                    self.ledger.note("outages", "run resumed")
            elif self._begun(item):
                self._fault(item, "lost: a worker ran, and the server knows no run")
        for name in {path.name for path in self.ledger.path.iterdir()} - {"kills", "outages"}:
            if self._begun(name) and int(name) not in self.outcomes:
                self._fault(name, "doubled: nobody asked for this run")
        for host in fleet.hosts:
            # A filter that outlasted its run's outcome ends by itself within seconds.
            if left := psutil.wait_procs(host.processes(), timeout=40)[1]:
                self._fault("all", f"process left: {left}")
        for log in fleet.root.glob("**/*.log"):
            if "Traceback" in log.read_text():
                self._fault("all", f"a traceback in {log}")
