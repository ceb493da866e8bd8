"""Judges a change's gates from its evidence, and says whose move it is.

Evidence belongs to a commit. Only evidence for the present head is ever read, so a new commit
voids all that came before it.
"""

from collections.abc import Callable

from cruxd.protocol.changes.facts import Change, Gate, Standing
from cruxd.protocol.changes.names import GateName, Mover
from cruxd.protocol.checks.evidence import Evidence, latest_in

_Judgement = tuple[Mover | None, str]  # whose move it is, or nobody's if the gate has passed


def latest(change: Change, gate: GateName) -> Evidence | None:
    return latest_in(change.evidence, gate, change.head)


def standings(change: Change) -> list[Standing]:
    return [_standing(change, gate) for gate in change.gates]


def missing(change: Change, before: GateName | None = None) -> list[Standing]:
    """The gates that have not passed: all of them, or those that come before the given one."""
    order = list(_JUDGES)
    wanted = order[: order.index(before)] if before else order
    return [gate for gate in standings(change) if gate.waits_on and gate.name in wanted]


def current(change: Change) -> Standing | None:
    """The first gate that has not passed."""
    return next(iter(missing(change)), None)


def needs_author(change: Change) -> bool:
    """Whether a gate could still send the change back to its author."""
    return bool(missing(change, before="push"))


def setting(change: Change, name: GateName) -> Gate | None:
    return next((gate for gate in change.gates if gate.name == name), None)


def _standing(change: Change, gate: Gate) -> Standing:
    evidence = latest(change, gate.name)
    mover, summary = _JUDGES[gate.name](change, gate, evidence)
    return Standing(
        name=gate.name,
        state="passed" if not mover else "failed" if evidence else "pending",
        summary=summary,
        waits_on=mover,
        evidence=evidence,
    )


def _at(change: Change) -> str:
    return change.head[:12] if change.head else "any commit"


def _worktree(change: Change, _gate: Gate, _evidence: Evidence | None) -> _Judgement:
    if change.head and change.has_worktree:
        return None, f"{change.branch}, in {change.workdir}"
    return "author", "it has no worktree"


def _implement(change: Change, _gate: Gate, _evidence: Evidence | None) -> _Judgement:
    if left := [str(n) for n, task in enumerate(change.tasks, 1) if not task.done]:
        tasks = f"task {left[0]} is" if len(left) == 1 else f"tasks {', '.join(left)} are"
        return "author", f"{tasks} not checked off"
    if change.unsaved:
        return "author", change.unsaved
    if not change.has_work:
        return "author", "nothing is committed"
    return None, f"committed as {_at(change)}"


def _tests(change: Change, _gate: Gate, evidence: Evidence | None) -> _Judgement:
    if not evidence:
        return "host" if change.has_work else "author", f"they have not run at {_at(change)}"
    if evidence.passed:
        return None, f"passed at {_at(change)}"
    if evidence.cause == "base":
        return "lead", f"{evidence.into} fails them by itself"
    if evidence.cause == "conflict":
        return "author", f"{_at(change)} does not merge into {evidence.into}"
    return "author", f"they failed at {_at(change)}"


def _review(change: Change, gate: Gate, evidence: Evidence | None) -> _Judgement:
    if evidence and evidence.passed:
        return None, f"{evidence.reviewer} approved {_at(change)} in round {evidence.round}"
    refused = sum(e.gate == "review" and not e.passed for e in change.evidence)
    if refused >= gate.rounds:
        return "lead", f"{refused} rounds of review have not approved it"
    if not evidence:
        return "reviewer" if change.has_work else "author", f"nobody has reviewed {_at(change)}"
    if evidence.verdict == "changes":
        return "author", f"{evidence.reviewer} asked for changes in round {evidence.round}"
    if evidence.verdict == "cancelled":
        return "lead", f"round {evidence.round} was cancelled"
    return "reviewer", f"round {evidence.round} gave no verdict"


def _merge(change: Change, _gate: Gate, evidence: Evidence | None) -> _Judgement:
    if not evidence:
        return "lead" if change.has_work else "author", f"it has not been merged at {_at(change)}"
    if evidence.passed:
        return None, f"merged into {evidence.into} as {(evidence.commit or '')[:12]}"
    if evidence.cause == "base":
        return "lead", f"{evidence.into} fails its tests by itself"
    return "author", f"{_at(change)} does not merge into {evidence.into}"


def _shipped(mover: Mover, lacking: str, seen: str) -> "_Judge":
    """Judges a gate that follows the merge. A failure there goes to the lead, not the author."""

    def judge(_change: Change, _gate: Gate, evidence: Evidence | None) -> _Judgement:
        if not evidence:
            return mover, lacking
        commit = (evidence.commit or "")[:12]
        return (None, f"{seen} {commit}") if evidence.passed else ("lead", f"failed at {commit}")

    return judge


_Judge = Callable[[Change, Gate, Evidence | None], _Judgement]
_JUDGES: dict[GateName, _Judge] = {
    "worktree": _worktree,
    "implement": _implement,
    "tests": _tests,
    "review": _review,
    "merge": _merge,
    "push": _shipped("lead", "the remote does not have it", "the remote has"),
    "deploy": _shipped("lead", "it has not been deployed", "deployed"),
    "live-test": _shipped("host", "the live test has not run", "passed at"),
}
