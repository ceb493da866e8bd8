"""Decides where a thread's work stands, and says why in one plain line, with the cause first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from cruxd.protocol.changes.names import Verdict
from cruxd.protocol.checks.errands import Rules, Sight
from cruxd.protocol.checks.evidence import Evidence, latest_in
from cruxd.protocol.checks.routes import Checks, Tests, WorkStanding
from cruxd.protocol.threads.routes import State
from cruxd.server.checks.failures import failures_in
from cruxd.system.text import one_line, plain, some_of

Stage = Literal["due", "testing", "reviewing", "fixing"]

_DOING: dict[Stage, str] = {
    "due": "Its checks are about to start.",
    "testing": "Its host is checking it.",
    "reviewing": "A reviewer is reading it.",
    "fixing": "It has gone back to its worker.",
}


class Facts(BaseModel):
    model_config = ConfigDict(defer_build=True)

    sight: Sight = Sight()
    rules: Rules = Rules(fix_rounds=0, review=False)
    reported: bool = False  # a queued worker has said that the work is done
    chasing: bool = False  # the checks under way may start a fix round or a review
    wants_review: bool = False
    review_asked_at: float = 0  # when someone last asked for the checks to be run again
    rounds: int = 0  # fix rounds since the work last passed, or a human last set it going
    no_tests: bool = False  # the head was to be tested, and the project has no test command
    untested: str | None = None  # why its host last could not run the tests
    held: str | None = None  # the first gate that keeps a change from being merged
    # The rest repeat the evidence for the head, so that a list need not read that.
    tests: Tests = "none"
    tested_on: str | None = None
    failure: str = ""
    review: Verdict = "none"
    finding: str = ""

    @property
    def failed(self) -> bool:
        found = self.sight.conflicts or self.tests == "failed" or self.review == "changes"
        return bool(found) and not self.sight.merged_as

    @property
    def review_due(self) -> bool:
        return (self.wants_review or self.rules.review) and self.review != "approve"

    @property
    def outdated(self) -> bool:
        """Whether the target has moved since the tests ran."""
        return self.tests != "none" and self.tested_on != self.sight.target

    def take_in(self, evidence: Sequence[Evidence]) -> None:
        tested = last_test(evidence, self.sight.head)
        reviewed = latest_in(evidence, "review", self.sight.head)
        self.tests, self.tested_on, self.failure = "none", None, ""
        if tested:
            failed: Tests = "base-failing" if tested.cause == "base" else "failed"
            self.tests, self.tested_on = "passed" if tested.passed else failed, tested.base
            self.failure = _cause(tested.detail)
        self.review = (reviewed and reviewed.verdict) or "none"
        self.finding = one_line(plain(reviewed.findings or ""), 160) if reviewed else ""


@dataclass
class Record:
    """A thread's checks, with what they depend on in the thread itself."""

    item: int
    project: str
    host: str
    base: str | None
    state: State
    updated_at: float
    running: bool
    stage: Stage | None
    errand: str | None
    reviewing: str | None
    facts: Facts


def last_test(evidence: Sequence[Evidence], head: str | None) -> Evidence | None:
    """A merge that failed its tests counts as a test. A conflict does not, since nothing ran."""
    tests = [e for e in evidence if e.gate == "tests" or (e.gate == "merge" and not e.passed)]
    return next((e for e in reversed(tests) if e.head == head and e.cause != "conflict"), None)


def _cause(failure: str) -> str:
    """The line of a failure's output that says most. Its first line only names the command."""
    how, _, output = failure.strip().partition("\n")
    return one_line([*failures_in(output), output.rpartition("\n")[2] or how][0], 160)


def _judge(
    record: Record, dropped: Sequence[int] = (), faulted: Sequence[int] = ()
) -> tuple[WorkStanding | None, str]:
    """`dropped` and `faulted` are threads that it builds on. A reviewer refused the latter."""
    facts, sight = record.facts, record.facts.sight
    into, merged = sight.into, sight.merged_as and not sight.unsaved
    if record.state == "dropped" and not merged:
        return "dropped", "It was dropped, so it will not be merged."
    if record.stage:
        return "checking", _DOING[record.stage]
    if record.running:
        return "working", "It has an open run."
    if merged:
        return "merged", f"{into} has it."
    if sight.conflicts:
        return "conflict", f"It conflicts with {into} in {some_of(sight.conflicts, 3)}."
    if facts.tests == "failed":
        return "failing", f"Tests failed: {facts.failure}"
    if facts.review == "changes":
        return "failing", f"The reviewer asked for changes: {facts.finding}"
    if dropped:
        return "failing", f"It builds on {some_of(f'#{n}' for n in dropped)}, which was dropped."
    if sight.unsaved:
        return "failing" if sight.edited and facts.reported else "unchecked", sight.unsaved
    if sight.trouble:
        return "unchecked", one_line(sight.trouble, 300)
    if not sight.has_work:
        return None, "It has changed nothing." if sight.head else "It has not been looked at yet."
    if facts.tests == "base-failing":
        return "failing", f"{into} fails by itself, so this cannot be judged: {facts.failure}"
    if facts.held:
        return "unchecked", f"It is at {facts.held}."
    if facts.tests == "none" and not facts.no_tests:
        return "unchecked", one_line(facts.untested or "Its tests have not been run.", 300)
    if facts.review_due:
        return "unchecked", "No reviewer has given a verdict."
    if faulted and facts.review != "approve":
        others = some_of(f"#{n}" for n in faulted)
        return "unchecked", f"It builds on {others}, where a reviewer asked for changes."
    passed = f"Tests passed before {into} last moved" if facts.outdated else "Tests passed"
    tests = passed if facts.tests == "passed" else "The project has no test command"
    return "ready", tests + ", and the reviewer approved" * (facts.review == "approve") + "."


def checks(record: Record, others: Mapping[int, Record]) -> Checks:
    """`others` has the threads that the record's branch carries or clashes with."""
    facts, sight = record.facts, record.facts.sight
    stand = {n: _judge(others[n])[0] for n in (*sight.carries, *sight.clashes) if n in others}
    dropped = [n for n in sight.carries if stand.get(n) == "dropped"]
    failing = (n for n in sight.carries if stand.get(n) == "failing")
    faulted = [n for n in failing if others[n].facts.review == "changes"]
    standing, summary = _judge(record, dropped, faulted)
    return {
        "head": sight.head,
        "into": sight.into,
        "standing": standing,
        "summary": summary,
        "settled": not (record.stage or record.running),
        "tests": facts.tests,
        "review": facts.review,
        "conflicts": list(sight.conflicts),
        "clashes": [n for n in sight.clashes if standing == stand.get(n) == "ready"],
        "unsaved": sight.unsaved,
        "guarded": list(sight.guarded),
        "rounds": facts.rounds,
    }
