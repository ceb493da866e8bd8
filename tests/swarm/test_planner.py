from itertools import product

import pytest

from cruxd.host.leads import planner
from cruxd.host.leads.planner import Facts, Ours, Tail

ONE, TWO = (Tail("pid 11"),), (Tail("pid 11"), Tail("pid 22"))
STRANGER = (Tail("pid 33", foreign=True),)
ALIVE, GONE = Ours(alive=True), Ours(alive=False)
DEAD_PID = Ours(alive=False, stoppable=False)

# Each case also has facts that a later row would match, so the order is tested too.
UP = [
    ({"known": False, "leadless": "x"}, "refuse", "unknown", "cruxd projects"),
    ({"leadless": "an {archive}", "tails": TWO}, "skip", "leadless", "an {archive}"),
    ({"tails": TWO, "ours": ALIVE}, "refuse", "duplicate", "pid 11, pid 22"),
    ({"tails": ONE, "ours": Ours(True, 999), "repo": None}, "skip", "covered", "pid 11"),
    ({"ours": Ours(True, 999, has_tailed=True)}, "skip", "tail-down", "stopped tailing"),
    ({"ours": Ours(True, 180), "repo": None}, "skip", "starting", "3m 00s"),
    ({"ours": Ours(True, 181), "repo": None}, "refuse", "stalled", "folder-trust"),
    ({"repo": None, "backend_folder": "/b"}, "refuse", "no-repo", "projects.web.repo"),
    ({"backend_folder": "/b", "down": "x"}, "refuse", "repo-conflict", "/b"),
    ({"ours": ALIVE, "down": "It failed."}, "start", "down", "It failed."),
    ({"ours": Ours(False, 999, True), "backend_folder": "/web"}, "start", "uncovered", "no lead"),
]
DOWN = [
    ({"known": False}, "refuse", "unknown", "cruxd projects"),
    ({"ours": ALIVE, "tails": STRANGER}, "stop", "running", "alive"),
    ({"ours": GONE, "tails": ONE}, "stop", "still-tailed", "pid 11"),
    ({"ours": DEAD_PID, "tails": ONE}, "refuse", "unaddressable", "swarm.exec.stop"),
    ({"ours": Ours(True, stoppable=False)}, "refuse", "unaddressable", "NOT stopped"),
    ({"tails": ONE}, "skip", "not-ours", "pid 11"),
    ({"ours": GONE, "tails": STRANGER}, "skip", "not-ours", "pid 33"),
    ({"ours": DEAD_PID}, "skip", "already-gone", "ended"),
    ({}, "skip", "no-lead", "None"),
]


def facts(given):
    return Facts(**{"slug": "web", "repo": "/web"} | given)


@pytest.mark.parametrize(
    ("plan", "given", "action", "reason", "words"),
    [(planner.up, *case) for case in UP] + [(planner.down, *case) for case in DOWN],
)
def test_the_first_matching_row_decides(plan, given, action, reason, words):
    step = plan(facts(given))
    assert step[:3] == ("web", action, reason)
    assert words in step.detail


@pytest.mark.parametrize(("table", "cases"), [(planner.UP, UP), (planner.DOWN, DOWN)])
def test_every_row_has_a_case(table, cases):
    assert {row.reason for row in table} == {case[2] for case in cases}


def test_naming_a_lead_that_is_not_ours_is_refused():
    assert planner.down(facts({"tails": ONE}), named=True)[1:3] == ("refuse", "not-ours")
    assert planner.down(facts({"ours": ALIVE}), named=True).action == "stop"


def test_nothing_starts_beside_a_lead_and_nothing_of_a_strangers_is_stopped():
    leads = [None, *(Ours(*x) for x in product((True, False), (0, 999), *[(True, False)] * 2))]
    for ours, tails in product(leads, ((), ONE, TWO, STRANGER)):
        given = facts({"ours": ours, "tails": tails})
        assert (planner.up(given).action == "start") == (not tails and not given.alive)
        if planner.down(given).action == "stop":
            assert ours.stoppable and (ours.alive or tails in (ONE, TWO))
