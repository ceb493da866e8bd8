"""Takes runs through a fleet while meddling with them, then audits what the threads say."""

import signal
import time
from collections import Counter
from contextlib import suppress
from random import Random

import psutil

from tests.chaos import oracle, talk
from tests.chaos.fleet import PATIENCE, Stopped

_AT_ONCE = 24
_TALKS_AT_ONCE = 2
_EXIT_STATUS = {"reported": 0, "died": 1, "unreadable": 3, "cancelled": 4}


class Trial:
    def __init__(self, fleet):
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
                self._one(oracle.Plan.draw(Random(f"{self.fleet.seed} {next(numbers)}")))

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
            item = fleet.call("POST", "/api/items", project="web", text=plan.brief())["id"]
            supervisor = fleet.start("supervisor", host, ["supervise", item], rng)
        else:
            item = fleet.call("POST", "/api/runs", project="web", new=plan.brief())["item"]
        self.plans[item] = plan
        try:
            if supervisor:
                self._until(item, lambda: self._begun(item) or supervisor.status() is not None)
                if rng.random() < 0.2:
                    supervisor.kill("at random")
            for delay, what in plan.meddling:
                if what == "kill keeper" or (what == "cancel" and rng.random() < 0.7):
                    self._until(item, lambda: self._begun(item) or self._ended(item, supervisor))
                fleet.pause(delay)
                if what == "cancel":
                    self._cancel(item, host, rng)
                elif what == "kill keeper":
                    self._kill_keeper(item)
                else:
                    rng.choice(list(fleet.services.values())).kill("at random")
            self._see_end(item, supervisor)
        finally:
            if supervisor:
                supervisor.kill()

    def _until(self, item, condition):
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if time.monotonic() > deadline:
                self._fault(item, "lost: it has not ended")
            self.fleet.pause(0.03)
        return value

    def _begun(self, item):
        return self.ledger.pids(item, "started")

    def _ended(self, item, supervisor):
        return (
            supervisor.status() is not None if supervisor else "cancel" in self.ledger.lines(item)
        )

    def _cancel(self, item, host, rng):
        # A cancel that comes after the worker's end may not change its outcome.
        late = (pids := self._begun(item)) and _is_gone(pids[0])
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

    def _kill_keeper(self, item):
        if (pids := self._begun(item)) and (keeper := self.ledger.process(item, pids[1])):
            self.ledger.note(item, "keeper-killed")
            with suppress(psutil.NoSuchProcess):
                keeper.kill()
                self.ledger.killing("keeper", "at random")

    def _see_end(self, item, supervisor):
        status = None
        if supervisor:
            self._until(item, lambda: supervisor.status(0.5) is not None)
            if (status := supervisor.status()) in (-signal.SIGKILL, 5):
                self.ledger.note(item, "supervisor-gone")
                status = None
        outcome = None
        if status is not None or not supervisor or self._outcome(item, 0):
            outcome = self._until(item, lambda: (o := self._outcome(item, 1)) and o["ending"] and o)
            if status not in (None, _EXIT_STATUS[outcome["ending"]]):
                self._fault(item, f"supervise exited {status} on {outcome['ending']}")
            self._judge(item, outcome)
            for pid in self._begun(item)[:1] + self.ledger.pids(item, "littered"):
                if self.ledger.process(item, pid):
                    self._fault(item, f"process left: {pid}")
            self.endings[outcome["ending"]] += 1
        self.outcomes[item] = outcome

    def _outcome(self, item, wait):
        return self.fleet.call("GET", f"/api/items/{item}/outcome?wait={wait}")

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
            posted = [each["type"] for each in activities if each["type"] in _EXIT_STATUS]
            if posted != ([outcome["ending"]] if outcome else []):
                self._fault(item, f"lost or doubled: its thread has the endings {posted}")
            if outcome:
                self._judge(item, outcome)
            elif self._begun(item):
                self._fault(item, "lost: a worker ran, and the server knows no run")
        for name in {path.name for path in self.ledger.path.iterdir()} - {"kills", "outages"}:
            if int(name) not in self.outcomes:
                self._fault(name, "doubled: nobody asked for this run")
        for host in fleet.hosts:
            if left := host.processes():
                self._fault("all", f"process left: {left}")
        for log in fleet.root.glob("*/*.log"):
            if "Traceback" in log.read_text():
                self._fault("all", f"a traceback in {log}")


def _is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
