"""The part of a host's start gate that belongs to one agent CLI, as pure functions.

A quota or login failure closes it, and so does a streak of quick failures. That is one incident,
however many runs it hits. After a wait a probe asks whether the agent answers, and then one queued
run goes through on trial. If either fails, the wait grows; if the trial reports, or is still going
after ten minutes, the gate opens.

It also closes, with no incident, while a subscription's window is used up to `limits.reserve`.
"""

from typing import NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field

from cruxd.agents.registry import AGENTS
from cruxd.contract import resuming
from cruxd.contract.outcome import Outcome
from cruxd.contract.result import Window
from cruxd.protocol.hosts.limits import Limits
from cruxd.system.text import span

QUICK = 300  # an agent CLI may retry a refused request for over three minutes before it gives up
TRIAL = 600  # time for those retries, and for a slow `setup` before them
_BACKOFF = (60, 300, 1200, 3600, 7200, 14400)
# These waits follow a failure that cost no task: a probe's, or one that is resumed. They are short,
# so that a limit that ends at 3am does not idle the rest of the night.
_FREE_BACKOFF = (60, 900, 3600)
_REASONS = {
    "quota": "on {cli}, the usage limit was reached",
    "auth": "{cli} is not logged in",
    "streak": "on {cli}, runs keep failing",
    "project": "runs in {cli} keep failing to start",  # Here the name is a project's.
}
_LONGEST = 8 * 24 * 3600  # A reset that is further off is not waited for without a try.
_SAME_RESET = 60  # Two readings of one window may round its end differently.


class CliGate(BaseModel):
    model_config = ConfigDict(defer_build=True)

    incident: str | None = None
    until: float = 0  # When the next trial may start.
    trials: int = 0
    trial: str | None = None  # the run on trial
    # When that run started. A gate that 0.1.0 stored has this as the last of its `starts`.
    trial_at: float = Field(
        default=0, validation_alias=AliasChoices("trial_at", AliasPath("starts", -1))
    )
    probe: str | None = None  # the latest probe, which is on trial while it runs
    answered: bool = False  # the agent answered that probe, and no trial has failed since
    streak: int = 0
    windows: tuple[Window, ...] = ()  # the latest reading of each that has yet to reset
    waived: tuple[Window, ...] = ()  # those whose reserve the owner has chosen to spend

    def changed(self, **fields: object) -> "CliGate":
        return self.model_copy(update=fields)

    def opened(self) -> "CliGate":
        return self.changed(incident=None, until=0, trials=0, trial=None, answered=False, streak=0)


class Hold(NamedTuple):
    reason: str
    seconds: float | None = None  # until time alone lifts it
    then: str | None = None  # what happens at that time, if the owner would want to know
    releasable: bool = True  # whether `cruxd unpause` lifts it

    @property
    def why(self) -> str:
        when = f"; {self.then} in {span(self.seconds)}" if self.then and self.seconds else ""
        return self.reason + when


def at(gate: CliGate, now: float) -> CliGate:
    """The gate as time has left it. A trial in the future means that the clock was set back."""
    if gate.trial and abs(now - gate.trial_at) >= TRIAL:
        # Only an ending is proof. Should the trouble still be there, the backoff goes on growing.
        gate = gate.opened().changed(trials=gate.trials + 1)
    return gate.changed(
        windows=tuple(window for window in gate.windows if window.resets_at > now),
        waived=tuple(window for window in gate.waived if window.resets_at > now),
    )


def hold(gate: CliGate, cli: str, limits: Limits, now: float) -> Hold | None:
    reason = _REASONS[gate.incident].format(cli=cli) if gate.incident else None
    if reason and gate.trial:
        return Hold(f"{reason}; a trial run is on", gate.trial_at + TRIAL - now)
    if reason and now < gate.until:
        return Hold(reason, gate.until - now, "next try")
    if spent := _into_reserve(gate, limits):
        last = max(spent, key=lambda window: window.resets_at)
        reason = f"limits.reserve: {last.used:.0%} of {cli}'s {last.label} window is used"
        return Hold(reason, last.resets_at - now, "it resets")
    return None


def _into_reserve(gate: CliGate, limits: Limits) -> list[Window]:
    return [
        window
        for window in gate.windows
        if limits.reserve
        and round(window.used + limits.reserve, 9) >= 1
        and not any(_is_same(window, waived) for waived in gate.waived)
    ]


def _is_same(one: Window, other: Window) -> bool:
    return one.name == other.name and abs(one.resets_at - other.resets_at) < _SAME_RESET


def released(gate: CliGate, limits: Limits | None) -> CliGate:
    """The gate after `unpause`, which also gives up the reserve of each window that holds it."""
    spent = _into_reserve(gate, limits) if limits else []
    return gate.opened().changed(waived=(*gate.waived, *spent))


def wants_probe(gate: CliGate) -> bool:
    """The first try after a usage limit needs no probe, as its task is resumed if it fails."""
    return bool(gate.incident and not gate.answered and (gate.incident != "quota" or gate.trials))


def started(gate: CliGate, run: str, now: float) -> CliGate:
    return gate.changed(trial=run, trial_at=now) if gate.incident else gate


def withdrawn(gate: CliGate, run: str) -> CliGate:
    """A trial that ended with no answer either way makes room for the next."""
    return gate.changed(trial=None) if gate.trial == run else gate


def measured(gate: CliGate, readings: tuple[Window, ...], now: float) -> CliGate:
    """Runs end out of order, so an older and lower reading must not replace a newer one."""
    windows = {window.name: window for window in gate.windows}
    for new in readings:
        old = windows.get(new.name, new)
        if new.used >= old.used if _is_same(old, new) else new.resets_at > old.resets_at:
            windows[new.name] = new
    return gate.changed(windows=tuple(w for w in windows.values() if w.resets_at > now))


def _is_excused(outcome: Outcome) -> bool:
    """One kill can hit every run at once, so a crash counts only if it will not be resumed."""
    return bool(outcome.resumes_in and resuming.crashed(outcome))


def counts_against(outcome: Outcome) -> bool:
    if outcome.cause in ("quota", "auth"):
        return True
    if _is_excused(outcome):
        return False
    failed = outcome.cause in ("silent", "error", "empty", "exit", "launch")
    return failed and (outcome.seconds or 0) < QUICK


def ended(gate: CliGate, limits: Limits, outcome: Outcome, now: float) -> CliGate:
    on_trial = gate.trial == outcome.run
    if outcome.ending == "cancelled" or outcome.cause == "lost" or _is_excused(outcome):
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
    reset = min(outcome.resets_at or 0, now + _LONGEST) if (outcome.resets_at or 0) > now else None
    if gate.incident and not on_trial:
        return gate.changed(until=max(gate.until, reset or 0))
    if cause == "streak" and not on_trial and not 0 < limits.failure_streak <= gate.streak:
        return gate
    trials = gate.trials + on_trial
    steps = _FREE_BACKOFF if cause == "quota" or probe else _BACKOFF
    backoff = steps[min(trials, len(steps) - 1)]
    # A reset time that has been wrong once is not believed over the backoff again.
    until = reset if reset and not trials else max(reset or 0, now + backoff)
    incident = "project" if outcome.project_trouble else cause
    return gate.changed(incident=incident, until=until, trials=trials, trial=None, answered=False)


def announcement(gate: CliGate, cli: str, fallback: str | None, now: float) -> str:
    assert gate.incident
    agent = AGENTS.get(cli)
    fix = f"Run `{agent.login_command}` there. " if agent and gate.incident == "auth" else ""
    opening = f"Work goes on with {fallback}" if fallback else "Starts are held"
    return (
        f"{opening}: {_REASONS[gate.incident].format(cli=cli)}. {fix}"
        f"Next try in {span(gate.until - now)}, or on `cruxd unpause`."
    )
