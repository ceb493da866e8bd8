"""The start gate's decisions, as tables."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.contract.outcome import Outcome
from cruxd.protocol.hosts.limits import Limits
from cruxd.server.hosts import cli_gate, start_gate
from cruxd.server.hosts.cli_gate import QUICK, TRIAL, CliGate, Hold
from cruxd.server.hosts.start_gate import StartGate
from tests.support.office import NO_LIMITS

NOW = 100_000.0
WAITING = CliGate(incident="quota", until=NOW + 500)
ON_TRIAL = CliGate(incident="quota", trial="run", trial_at=NOW - 5)


def limits(**some):
    return Limits(**NO_LIMITS | {"failure_streak": 3} | some)


def died(cause, **more):
    return Outcome(**{"run": "run", "ending": "died", "cause": cause, "seconds": 2} | more)


REPORTED = Outcome(run="run", ending="reported")
CANCELLED = Outcome(run="run", ending="cancelled")


@pytest.mark.parametrize(
    ("state", "settings", "why", "seconds"),
    [
        (StartGate(), {}, None, None),
        (StartGate(paused=True), {}, "paused", None),
        (WAITING, {}, "usage limit", 500),
        (CliGate(incident="auth", until=NOW), {}, None, None),
        (ON_TRIAL, {}, "a trial run is on", TRIAL - 5),
        (ON_TRIAL.changed(trial_at=NOW - TRIAL), {}, None, None),
        (StartGate(starts=(NOW - 1,)), {"start_spacing": 3}, "start_spacing", 2),
        (StartGate(starts=(NOW - 3,)), {"start_spacing": 3}, None, None),
        (StartGate(starts=(NOW - 4000,)), {"start_spacing": 7200}, "start_spacing", 3200),
        (StartGate(starts=(NOW - 600, NOW - 5)), {"starts_per_hour": 2}, "starts_per_hour", 3000),
        (StartGate(starts=(NOW - 3600, NOW - 5)), {"starts_per_hour": 2}, None, None),
        (StartGate(starts=(NOW - 4000,)), {"starts_per_hour": 1}, None, None),
        (StartGate(starts=(NOW + 9000,)), {"start_spacing": 3, "starts_per_hour": 1}, None, None),
    ],
)
def test_what_holds_a_start(state, settings, why, seconds):
    gate = StartGate(clis={"claude": state}) if isinstance(state, CliGate) else state
    gate, given = start_gate.at(gate, NOW), limits(**settings)
    hold = start_gate.hold(gate, given, NOW) or start_gate.choose(gate, ["claude"], given, NOW)
    assert (
        not isinstance(hold, Hold) if why is None else (why in hold.why and hold.seconds == seconds)
    )


@pytest.mark.parametrize(
    ("state", "outcome", "incident", "wait"),
    [
        (CliGate(), died("quota", resets_at=NOW + 7000), "quota", 7000),
        (CliGate(), died("quota", seconds=9000), "quota", 60),
        (CliGate(), died("quota", resets_at=NOW - 1), "quota", 60),
        (CliGate(), died("auth"), "auth", 60),
        (CliGate(streak=1), died("error"), None, None),
        (CliGate(streak=2), died("error"), "streak", 60),
        (CliGate(streak=2), died("error", seconds=QUICK), None, None),
        (CliGate(streak=2), died("limit"), None, None),
        (CliGate(streak=2), CANCELLED, None, None),
        (WAITING, REPORTED, "quota", 500),
        (WAITING, died("quota"), "quota", 500),
        (WAITING, died("quota", resets_at=NOW + 900), "quota", 900),
        (ON_TRIAL, REPORTED, None, None),
        (ON_TRIAL, died("limit"), None, None),
        (ON_TRIAL, died("quota", resets_at=NOW + 1), "quota", 900),
        (ON_TRIAL, died("quota", resets_at=NOW + 9000), "quota", 9000),
        (ON_TRIAL.changed(trials=50), died("quota"), "quota", 3600),
        (ON_TRIAL.changed(trials=50), died("auth"), "auth", 14400),
    ],
)
def test_what_an_ending_changes(state, outcome, incident, wait):
    after = cli_gate.ended(state, limits(), outcome, NOW)
    assert (after.incident, after.incident and after.until - NOW) == (incident, wait)


@pytest.mark.parametrize("outcome", [CANCELLED, died("lost")])
def test_a_trial_that_proved_nothing_makes_room_for_another(outcome):
    after = cli_gate.ended(ON_TRIAL, limits(), outcome, NOW)
    assert after.incident and cli_gate.hold(after, "claude", limits(), NOW) is None


def test_a_trial_that_fails_slowly_does_not_start_the_backoff_over():
    later = NOW + TRIAL
    lapsed = cli_gate.at(ON_TRIAL.changed(incident="auth", trials=2), later)
    assert cli_gate.ended(lapsed, limits(), died("auth"), later).until == later + 3600
    proved = cli_gate.ended(lapsed, limits(), REPORTED, later)
    assert cli_gate.ended(proved, limits(), died("auth"), later).until == later + 60


def test_a_report_ends_a_streak_and_zero_turns_the_breaker_off():
    assert cli_gate.ended(CliGate(streak=2), limits(), REPORTED, NOW).streak == 0
    assert not cli_gate.ended(
        CliGate(streak=99), limits(failure_streak=0), died("error"), NOW
    ).incident


@given(st.lists(st.integers(0, 900), max_size=80), st.integers(1, 6), st.integers(0, 400))
def test_no_hour_has_too_many_starts_and_none_are_too_close(steps, per_hour, spacing):
    state, now, starts = StartGate(), NOW, []
    settings = limits(starts_per_hour=per_hour, start_spacing=spacing)
    for step in steps:
        state = start_gate.at(state, now := now + step)
        if not start_gate.hold(state, settings, now):
            state = start_gate.started(state, settings, "run", "claude", now)
            starts.append(now)
    assert bool(starts) == bool(steps)
    assert all(b - a >= spacing for a, b in pairwise(starts))
    assert all(b - a >= 3600 for a, b in zip(starts, starts[per_hour:], strict=False))
