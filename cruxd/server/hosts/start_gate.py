"""A host's start gate, as pure functions: may a run start now, and what does an ending change?

A quota or login failure closes the gate, and so does a streak of quick failures. That is one
incident, however many runs it hits. After a wait a probe asks whether the agent answers, and then
one queued run goes through on trial. If either fails, the wait grows; if the trial reports, or is
still going after ten minutes, the gate opens.
"""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from cruxd.agents import registry
from cruxd.contract import resuming
from cruxd.contract.outcome import Outcome
from cruxd.protocol.hosts.limits import Limits
from cruxd.system.text import span

QUICK = 300  # an agent CLI may retry a refused request for over three minutes before it gives up
TRIAL = 600  # time for those retries, and for a slow `setup` before them
_BACKOFF = (60, 300, 1200, 3600, 7200, 14400)
# These waits follow a failure that cost no task: a probe's, or one that is resumed. They are short,
# so that a limit that ends at 3am does not idle the rest of the night.
_FREE_BACKOFF = (60, 900, 3600)
_REASONS = {
    "quota": "the usage limit was reached",
    "auth": f"{registry.DEFAULT.name} is not logged in",
    "streak": "runs keep failing",
}


class StartGate(BaseModel):
    model_config = ConfigDict(defer_build=True)

    paused: bool = False
    drained: bool = False  # This is apart from `paused`, so that `unpause` does not lift it.
    incident: str | None = None
    until: float = 0  # When the next trial may start.
    trials: int = 0
    trial: str | None = None  # the run on trial
    probe: str | None = None  # the latest probe, which is on trial while it runs
    answered: bool = False  # the agent answered that probe, and no trial has failed since
    streak: int = 0
    starts: tuple[float, ...] = ()  # The start times of the last hour, or else the latest one.
    capped_on: float = 0  # the last day on which the owner was told of the spending cap

    def changed(self, **fields: object) -> "StartGate":
        return self.model_copy(update=fields)

    @property
    def closed(self) -> bool:
        return self.paused or self.drained or bool(self.incident)

    def opened(self) -> "StartGate":
        return self.changed(incident=None, until=0, trials=0, trial=None, answered=False, streak=0)


class Hold(NamedTuple):
    why: str
    seconds: float | None = None  # until time alone lifts it


def at(gate: StartGate, now: float) -> StartGate:
    """The gate as time has left it. Starts in the future mean that the clock was set back."""
    if gate.trial and (not gate.starts or abs(now - gate.starts[-1]) >= TRIAL):
        # Only an ending is proof. Should the trouble still be there, the backoff goes on growing.
        gate = gate.opened().changed(trials=gate.trials + 1)
    past = [t for t in gate.starts if t <= now]
    return gate.changed(starts=tuple([t for t in past if now - t < 3600] or past[-1:]))


def hold(gate: StartGate, limits: Limits, now: float) -> Hold | None:
    if gate.drained:
        return Hold("its host is drained; `cruxd hosts undrain` lifts that")
    if gate.paused:
        return Hold("paused; `cruxd unpause` lifts it")
    if gate.incident and gate.trial:
        return Hold(f"{_REASONS[gate.incident]}; a trial run is on", gate.starts[-1] + TRIAL - now)
    if gate.incident and now < gate.until:
        wait = gate.until - now
        return Hold(f"{_REASONS[gate.incident]}; next try in {span(wait)}", wait)
    if 0 < limits.starts_per_hour <= len(gate.starts):
        wait = gate.starts[-limits.starts_per_hour] + 3600 - now
        if wait > 0:
            return Hold(f"limits.starts_per_hour; next start in {span(wait)}", wait)
    if gate.starts and (wait := gate.starts[-1] + limits.start_spacing - now) > 0:
        return Hold("limits.start_spacing", wait)
    return None


def wants_probe(gate: StartGate) -> bool:
    """The first try after a usage limit needs no probe, as its task is resumed if it fails."""
    return bool(gate.incident and not gate.answered and (gate.incident != "quota" or gate.trials))


def started(gate: StartGate, limits: Limits, run: str, now: float) -> StartGate:
    starts = (*gate.starts, now)[-max(limits.starts_per_hour, 1) :]
    return gate.changed(starts=starts, trial=run if gate.incident else None)


def withdrawn(gate: StartGate, run: str) -> StartGate:
    """A trial that ended with no answer either way makes room for the next."""
    return gate.changed(trial=None) if gate.trial == run else gate


def counts_against(outcome: Outcome) -> bool:
    if outcome.cause in ("quota", "auth"):
        return True
    if outcome.resumes_in and resuming.crashed(outcome):
        return False  # One kill can hit every run at once. The last try of each does count.
    failed = outcome.cause in ("silent", "error", "empty", "exit", "launch")
    return failed and (outcome.seconds or 0) < QUICK


def ended(gate: StartGate, limits: Limits, outcome: Outcome, now: float) -> StartGate:
    on_trial = gate.trial == outcome.run
    excused = outcome.resumes_in and resuming.crashed(outcome)
    if outcome.ending == "cancelled" or outcome.cause == "lost" or excused:
        return withdrawn(gate, outcome.run)
    probe = gate.probe == outcome.run
    if probe and not on_trial:  # the gate has been opened since
        return gate
    # Trouble of any other kind may be the probe's own, and must not hold the queue for ever.
    if probe and outcome.cause not in ("quota", "auth", "error", "timeout"):
        return gate.changed(trial=None, answered=True)
    if not (probe or counts_against(outcome)):
        # A run that began before the incident proves nothing about now.
        return gate.changed(streak=0) if gate.incident and not on_trial else gate.opened()

    gate = gate.changed(streak=gate.streak + 1)
    cause = outcome.cause if outcome.cause in ("quota", "auth") else "streak"
    reset = outcome.resets_at if outcome.resets_at and outcome.resets_at > now else None
    if gate.incident and not on_trial:
        return gate.changed(until=max(gate.until, reset or 0))
    if cause == "streak" and not on_trial and not 0 < limits.failure_streak <= gate.streak:
        return gate
    trials = gate.trials + on_trial
    steps = _FREE_BACKOFF if cause == "quota" or probe else _BACKOFF
    backoff = steps[min(trials, len(steps) - 1)]
    # A reset time that has been wrong once is not believed over the backoff again.
    until = reset if reset and not trials else max(reset or 0, now + backoff)
    return gate.changed(incident=cause, until=until, trials=trials, trial=None, answered=False)


def announcement(gate: StartGate, now: float) -> str:
    assert gate.incident
    fix = f"Run `{registry.DEFAULT.login_command}` there. " if gate.incident == "auth" else ""
    return (
        f"Starts are held: {_REASONS[gate.incident]}. {fix}"
        f"Next try in {span(gate.until - now)}, or on `cruxd unpause`."
    )
