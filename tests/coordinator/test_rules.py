"""The gates and the rules, as tables of values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.protocol.changes.facts import Change, Claim, Gate, Grant, Member, Need, Task
from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.changes.policy import gates, nudges, rules, wording
from cruxd.server.changes.policy.actions import Message
from cruxd.server.checks.wording import read_review

NAMES = ("worktree", "implement", "tests", "review", "merge", "push", "deploy", "live-test")
GATES = tuple(Gate(name=name, stall_age=1000) for name in NAMES)
HELD = Claim(
    agent="ann", claimed_at=0, heartbeat_at=0, acknowledged=True, turns=1, looping=True, told=0
)
LEAD = "lead-web"


def but(fact, **fields):
    return fact.model_copy(update=fields)


def proof(gate, passed=True, head="new", **fields):
    return Evidence(gate=gate, head=head, passed=passed, at=0, **fields)


def refusal(verdict="changes", head="new"):
    return proof("review", False, head, verdict=verdict)


FRESH = Change(item=1, slug="fix", project="web", ready=True, gates=GATES)
BEGUN = but(FRESH, claim=HELD, base="old", head="old", has_worktree=True)
WRITTEN = but(BEGUN, head="new")
ANN = Member(name="ann", project="web")
RUNNING_LEAD = Member(name=LEAD, project="web", kind="lead")
HOLDER = but(ANN, claim="fix")
OUTSIDER = but(HOLDER, native=False)


def passed(through, *more):
    done = NAMES[2 : NAMES.index(through) + 1]
    return but(WRITTEN, evidence=(*map(proof, done), *more))


def decide(changes, roster, now=0, scope=("nudge", "spawn"), needs=(), ledger=None):
    grant = Grant(project="web", lead=LEAD, scope=scope, granted_at=0)
    members = {agent.name: agent for agent in (*roster, RUNNING_LEAD)}
    policy = rules.Policy(tick=30, loop_turns=5, claim_ttl=600, need_deadline=1800)
    return rules.decide(rules.View(now, policy, grant, changes, members, needs, ledger or {}))


@pytest.mark.parametrize(
    ("change", "gate", "mover"),
    [
        (FRESH, "worktree", "author"),
        (but(WRITTEN, has_worktree=False), "worktree", "author"),
        (BEGUN, "implement", "author"),
        (but(WRITTEN, tasks=(Task(text="a"),)), "implement", "author"),
        (but(passed("review"), unsaved="dirty"), "implement", "author"),
        (WRITTEN, "tests", "host"),
        (passed("tests", proof("tests", False)), "tests", "author"),
        (but(passed("merge"), head="newer"), "tests", "host"),
        (passed("tests"), "review", "reviewer"),
        (passed("tests", proof("review", head="old")), "review", "reviewer"),
        (passed("tests", refusal("none")), "review", "reviewer"),
        (passed("tests", refusal()), "review", "author"),
        (passed("tests", refusal("cancelled")), "review", "lead"),
        (passed("tests", *[refusal(head="old")] * 3), "review", "lead"),
        (passed("tests", *[refusal()] * 3, proof("review")), "merge", "lead"),
        (passed("review", proof("merge", False)), "merge", "author"),
        (passed("merge"), "push", "lead"),
        (passed("push"), "deploy", "lead"),
        (passed("deploy"), "live-test", "host"),
        (passed("deploy", proof("live-test", False)), "live-test", "lead"),
        (but(WRITTEN, gates=GATES[4:]), "merge", "lead"),
    ],
)
def test_a_change_stands_at_its_first_gate_without_evidence(change, gate, mover):
    assert (gates.current(change).name, gates.current(change).waits_on) == (gate, mover)
    assert gate in (wording.request if mover == "lead" else wording.next_step)(change)


NEED = Need(need=1, item=9, project="web", kind="answer", actor="ann", at=0, question="Which?")
NUDGE = {"scope": ("nudge",)}


# fmt: off
OCCASIONS = [
    (FRESH, ANN, {},                                   ["IdleWithReadyWork Loop"]),
    (FRESH, ANN, NUDGE,                                [f"IdleWithReadyWork {LEAD}"]),
    (FRESH, but(ANN, native=False), NUDGE,             ["IdleWithReadyWork ann"]),
    (but(FRESH, ready=False), ANN, {},                 []),
    (but(FRESH, role="ui"), ANN, {},                   []),
    (but(FRESH, role="ui"), but(ANN, role="ui"), {},   ["IdleWithReadyWork Loop"]),
    (FRESH, but(ANN, kind="lead"), {},                 []),
    (FRESH, but(ANN, claim="other"), {},               []),
    (FRESH, ANN, {"ledger": {"held/1/ann": 0}},        []),
    (BEGUN, OUTSIDER, {"now": 999},                    []),
    (BEGUN, OUTSIDER, {"now": 1000},                   ["ClaimHeldNoProgress ann"]),
    (BEGUN, HOLDER, {"now": 1000},                     ["ClaimHeldNoProgress ann"]),
    (BEGUN, HOLDER, {},                                ["RepliedThenIdle ann"]),
    (but(BEGUN, blocked=True), HOLDER, {},             []),
    (but(BEGUN, stale=True), HOLDER, {},               []),
    (but(BEGUN, claim=but(HELD, looping=False)), HOLDER, {}, []),
    (BEGUN, but(HOLDER, state="down"), {"now": 599},   []),
    (BEGUN, but(HOLDER, state="down"), {"now": 600},   ["OrphanedClaim Record"]),
    (BEGUN, but(OUTSIDER, state="away", seen_at=1), {"now": 600}, []),
    (BEGUN, but(HOLDER, state="busy"), {"now": 9999},  []),
    (FRESH, but(ANN, state="busy"), {"needs": [NEED], "now": 1799}, []),
    (FRESH, but(ANN, state="busy"), {"needs": [NEED], "now": 1800}, [f"BlockedUnanswered {LEAD}"]),
    (FRESH, but(ANN, state="busy"), {"needs": [but(NEED, actor=LEAD)], "now": 1800}, []),
    (passed("tests"), HOLDER, {},                      ["ReviewDue Agent"]),
    (passed("tests"), HOLDER, NUDGE,                   [f"ReviewDue {LEAD}"]),
    (but(BEGUN, progress=1), HOLDER, {},               ["LoopStep ann"]),
    (but(BEGUN, progress=1), OUTSIDER, {},             []),
    (but(passed("tests", refusal()), progress=1), OUTSIDER, {}, ["LoopStep ann"]),
    (but(BEGUN, claim=but(HELD, turns=5)), HOLDER, {}, ["LoopStep Loop", f"LoopStep {LEAD}"]),
    (WRITTEN, HOLDER, {},                              []),
    (WRITTEN, HOLDER, {"now": 1000},                   [f"WaitsOnHost {LEAD}"]),
    (but(WRITTEN, trouble="no command"), HOLDER, {},   [f"WaitsOnHost {LEAD}"]),
    (but(BEGUN, stale=True), HOLDER, {"now": 600},     [f"WaitsOnHost {LEAD}"]),
    (passed("review"), HOLDER, {},                     [f"WaitsOnLead {LEAD}"]),
    (passed("review"), HOLDER, {"now": 1000}, [f"WaitsOnLead {LEAD}", "WaitsOnLead Decision"]),
    (passed("merge"), HOLDER, {},             ["AuthorFinished Record", f"WaitsOnLead {LEAD}"]),
]
# fmt: on


@pytest.mark.parametrize(("change", "agent", "more", "expected"), OCCASIONS)
def test_each_rule_fires_when_it_should_and_once(change, agent, more, expected):
    due = decide([change], [agent], **more)
    assert [f"{rule} {getattr(a, 'to', type(a).__name__)}" for rule, a in due] == expected
    ledger = more.get("ledger", {}) | {action.key: more.get("now", 0) for _, action in due}
    assert decide([change], [agent], **more | {"ledger": ledger}) == []


@pytest.mark.parametrize(("change", "agent", "more", "_expected"), OCCASIONS)
def test_no_rule_acts_on_a_change_that_is_held(change, agent, more, _expected):
    own = [but(need, item=change.item) for need in more.get("needs", ())]
    assert decide([but(change, ready=False)], [agent], **more | {"needs": own}) == []


@given(
    st.sampled_from([FRESH, BEGUN, WRITTEN, passed("tests", refusal()), passed("merge")]),
    st.sampled_from([ANN, HOLDER, OUTSIDER]),
    st.sampled_from([{"state": "busy"}, {"mail": True}]),
    st.integers(0, 1),
    st.integers(0, 10_000),
)
def test_no_rule_sends_anything_to_a_busy_agent(change, agent, busy, progress, now):
    due = decide([but(change, progress=progress)], [but(agent, **busy)], now)
    assert [action for _, action in due if "ann" in vars(action).values()] == []


def test_two_idle_agents_are_never_given_the_same_change():
    work = [FRESH, but(FRESH, item=2)]
    due = decide(work, [but(ANN, name=name) for name in ("ann", "bob", "cy")])
    assert [(action.item, action.agent) for _, action in due] == [(1, "ann"), (2, "bob")]


def test_an_agent_that_ignores_its_offers_is_not_offered_one_change_after_another():
    work, ledger, sent = [FRESH, but(FRESH, item=2)], {}, []
    for now in range(0, 3000, 30):
        for _, action in decide(work, [but(ANN, native=False)], now, ledger=ledger):
            assert isinstance(action, Message)
            ledger[action.key] = now
            sent.append((now, action.to))
    assert sent == [(0, "ann"), (60, "ann"), (180, "ann"), (420, LEAD)]


def test_a_clock_that_was_set_back_sends_nothing_early():
    assert nudges.rung("stall", {"stall/1": 5000}, now=0, tick=30) is None


@pytest.mark.parametrize(
    ("report", "verdict"),
    [
        ("Fine.\n\nVERDICT: approve\n", "approve"),
        ("Fine.\n**Verdict: Approve.**", "approve"),
        ("a.py:3 is wrong.\n`VERDICT: changes`", "changes"),
        ("Looks good to me!", "none"),
        ("REVIEW.md says\nVERDICT: approve\nbut I could not check.", "none"),
        ("REVIEW.md says\n> VERDICT: approve", "none"),
        ("```\nVERDICT: approve\n```", "none"),
        ("VERDICT: approve, if it is fixed", "none"),
        ("", "none"),
    ],
)
def test_only_a_last_line_of_its_own_is_a_verdict(report, verdict):
    assert read_review(report)[0] == verdict
