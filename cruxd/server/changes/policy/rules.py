"""The rules, which turn a view of one project into actions. `RULES`, at the end, is the table.

A rule says what ought to have been done by now, under a key that names the occasion. Whatever the
ledger already has is dropped, so deciding twice on one view does nothing twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cruxd.protocol.changes.facts import COORDINATOR, Change, Claim, Grant, Member, Need, Standing
from cruxd.server.changes.policy import gates, nudges, wording
from cruxd.server.changes.policy.actions import Action, Agent, Decision, Loop, Message, Record
from cruxd.system.markdown import quoted
from cruxd.system.text import one_line, span


class Policy(NamedTuple):
    tick: float
    loop_turns: int
    claim_ttl: float
    need_deadline: float


@dataclass(frozen=True)
class View:
    now: float
    policy: Policy
    grant: Grant
    changes: Sequence[Change]
    roster: Mapping[str, Member]
    needs: Sequence[Need]
    ledger: Mapping[str, float]  # when each key was acted on
    withheld: frozenset[str] = frozenset()  # the gates that the host does not let a lead run

    @property
    def has_lead(self) -> bool:
        lead = self.roster.get(self.grant.lead)
        return lead is not None and lead.state in ("idle", "busy")

    def is_blocked(self, change: Change) -> bool:
        """The coordinator's own questions hold nothing up, since any progress withdraws them."""
        askers = {need.actor for need in self.needs if need.item == change.item}
        return change.blocked and askers != {COORDINATOR}

    def escalate(self, key: str, change: Change, text: str) -> Iterator[Action]:
        """Tells the lead, and also the owner if no lead is running to hear it."""
        yield self.ask_lead(key, change.item, text)
        if not self.has_lead:
            yield _ask_owner(change, f"{text} {self.grant.lead} is not running.")

    def ask_lead(self, key: str, item: int, text: str) -> Message:
        return Message(key, item, self.grant.lead, text)

    def nudge(self, stall: str, change: Change, agent: str, text: str) -> Iterator[Action]:
        rung = nudges.rung(stall, self.ledger, self.now, self.policy.tick)
        if rung == nudges.ESCALATION or nudges.escalated(stall, self.ledger):
            yield from self.escalate(
                f"{stall}/{nudges.ESCALATION}",
                change,
                f"{agent} has had {nudges.NUDGES} nudges about {wording.name(change)}, which is "
                f"still at {wording.state(change)}. There will be no more. Use `crux swarm nudge "
                f"{agent} TEXT`, or `crux swarm assign AGENT {change.slug}`.",
            )
        elif rung:
            text = f"Nudge {rung} of {nudges.NUDGES}. {text}"
            yield Message(f"{stall}/{rung}", change.item, agent, text)

    def stalled(self, change: Change, gate: Standing | None) -> bool:
        setting = gates.setting(change, gate.name) if gate else change.gates[-1]
        return setting is not None and self.now - change.progress_at >= setting.stall_age


def _ask_owner(change: Change, text: str, *, quiet: bool = False) -> Decision:
    """Rules share this key, so the owner gets one question until the change has moved on."""
    key = f"decide/{change.item}/{change.progress}"
    return Decision(key, change.item, text.replace("`crux ", "`cruxd "), quiet)


def held_key(item: int, agent: str) -> str:
    """The ledger key which records that the agent has held the change."""
    return f"held/{item}/{agent}"


def _settled(view: View) -> Iterator[tuple[Change, Standing | None]]:
    """The changes that nobody is working on or waiting for, each with its current gate."""
    for change in view.changes:
        if not (change.run or change.stale or view.is_blocked(change)):
            yield change, gates.current(change)


def _authors_to_move(view: View) -> Iterator[tuple[Change, Standing, Claim, Member]]:
    """Every message to a claim's holder starts here, which is why none reaches a busy agent."""
    for change, gate in _settled(view):
        claim = change.claim
        agent = claim and view.roster.get(claim.agent)
        if not (claim and claim.looping and gate and gate.waits_on == "author"):
            continue
        if agent and agent.state in ("idle", "away") and not agent.mail:
            yield change, gate, claim, agent


def _has_news(change: Change, gate: Standing, claim: Claim, agent: Member) -> bool:
    """Whether there is progress to tell of. An outside agent is told only of a failed gate."""
    return change.progress > claim.told and (agent.native or gate.state == "failed")


def _spent(view: View, claim: Claim) -> bool:
    return 0 < view.policy.loop_turns <= claim.turns


def _without_progress(view: View) -> Iterator[tuple[Change, Standing, Member]]:
    for change, gate, claim, agent in _authors_to_move(view):
        if not (_has_news(change, gate, claim, agent) or _spent(view, claim)):
            yield change, gate, agent


def _stall(change: Change, gate: Standing, agent: Member) -> str:
    """The key of a stall. Rules share it, and so share its nudges. Progress makes a new key."""
    return f"nudge/{change.item}/{agent.name}/{gate.name}/{change.progress}"


def _unclaimed(view: View) -> list[Change]:
    return [c for c, gate in _settled(view) if not c.claim and gate and gate.waits_on == "author"]


def _may_offer(view: View, change: Change, agent: Member) -> bool:
    """No agent is offered a change twice, or one that gives it up would get it straight back."""
    new = held_key(change.item, agent.name) not in view.ledger
    return agent.kind == "crew" and new and change.role in (None, agent.role)


def idle_with_ready_work(view: View) -> Iterator[Action]:
    work = _unclaimed(view)
    crew = [a for a in view.roster.values() if a.kind == "crew" and a.state == "idle"]
    for agent in sorted(crew, key=lambda agent: not agent.native):
        offers = {change.item: f"nudge/{change.item}/{agent.name}/claim" for change in work}
        ignores_offers = any(nudges.escalated(offer, view.ledger) for offer in offers.values())
        if agent.claim or agent.mail or ignores_offers:
            continue
        if not (change := next((c for c in work if _may_offer(view, c, agent)), None)):
            continue
        work.remove(change)
        if not agent.native:
            text = wording.offer(change, agent.name)
            yield from view.nudge(offers[change.item], change, agent.name, text)
        elif "spawn" in view.grant.scope:
            yield Loop(f"start/{change.item}/{agent.name}", change.item, "start", agent.name)
        else:
            yield from view.escalate(
                f"ask-start/{change.item}/{change.progress}",
                change,
                f"{wording.name(change)} is ready and {agent.name} is idle, but the grant lacks "
                f"`spawn`. To start it, run `crux swarm assign {agent.name} {change.slug}`.",
            )


def nobody_to_take_it(view: View) -> Iterator[Action]:
    present = [agent for agent in view.roster.values() if agent.state in ("idle", "busy")]
    for change in _unclaimed(view):
        takers = (agent for agent in present if _may_offer(view, change, agent))
        if view.stalled(change, gates.current(change)) and not any(takers):
            yield from view.escalate(
                f"untaken/{change.item}/{change.progress}",
                change,
                f"{wording.name(change)} is ready, and there is no agent to offer it to. Add one "
                f"with `crux agent add NAME`, or run `crux swarm assign AGENT {change.slug}`.",
            )


def claim_held_no_progress(view: View) -> Iterator[Action]:
    for change, gate, agent in _without_progress(view):
        if view.stalled(change, gate):
            silence = span(view.now - change.progress_at)
            text = f"There has been no new evidence for {silence}. {wording.next_step(change)}"
            yield from view.nudge(_stall(change, gate, agent), change, agent.name, text)


def replied_then_idle(view: View) -> Iterator[Action]:
    """Nudges without waiting for `stall_age`, because an agent does nothing between turns."""
    for change, gate, agent in _without_progress(view):
        if agent.native and not view.stalled(change, gate):
            text = f"Your turn ended with no new evidence. {wording.next_step(change)}"
            yield from view.nudge(_stall(change, gate, agent), change, agent.name, text)


def orphaned_claim(view: View) -> Iterator[Action]:
    for change in view.changes:
        if not (claim := change.claim):
            continue
        agent = view.roster.get(claim.agent)
        silence = view.now - max(claim.heartbeat_at, (agent and agent.seen_at) or 0)
        if (not agent or agent.state in ("down", "away")) and silence >= view.policy.claim_ttl:
            why = f"nothing has been heard from it for {span(silence)}"
            yield Record(f"release/{change.item}/{change.progress}", change.item, why)


def blocked_unanswered(view: View) -> Iterator[Action]:
    for need in view.needs:
        wait = view.now - need.at
        if wait >= view.policy.need_deadline and need.actor not in (view.grant.lead, COORDINATOR):
            yield view.ask_lead(
                f"need/{need.need}",
                need.item,
                f"{need.actor} has waited {span(wait)} for an answer on #{need.item} "
                f"({need.kind}):\n\n{quoted(one_line(need.question, 1000))}\n\n"
                f"If it is yours to answer, run `crux answer {need.item} TEXT --need {need.need}`.",
            )


def review_due(view: View) -> Iterator[Action]:
    for change, gate in _settled(view):
        if not gate or gate.waits_on != "reviewer":
            continue
        if "spawn" in view.grant.scope:
            yield Agent(f"review/{change.item}/{change.progress}", change.item)
        else:
            yield from view.escalate(
                f"ask-review/{change.item}/{change.progress}",
                change,
                f"{wording.name(change)} is due a review, but the grant lacks `spawn`. To start "
                f"one, run `crux change review {change.slug}`.",
            )


def loop_step(view: View) -> Iterator[Action]:
    for change, gate, claim, agent in _authors_to_move(view):
        occasion = f"{change.item}/{change.progress}"
        if _spent(view, claim):
            yield Loop(f"stop/{occasion}", change.item, "stop", agent.name)
            yield from view.escalate(
                f"spent/{occasion}",
                change,
                f"{agent.name} has used its {claim.turns} turns on {wording.name(change)}, which "
                f"is at {wording.state(change)}. `crux swarm assign {agent.name} {change.slug}` "
                "gives it as many again.",
            )
        elif _has_news(change, gate, claim, agent):
            yield Message(f"step/{occasion}", change.item, agent.name, wording.next_step(change))


def author_finished(view: View) -> Iterator[Action]:
    for change, _gate in _settled(view):
        if change.claim and not gates.needs_author(change):
            yield Record(
                f"release/{change.item}/{change.progress}", change.item, "its part is done"
            )


def _occasion(change: Change, gate: Standing | None) -> str:
    """Part of a key. A repeated failure keeps its key, so a lead is not asked again for ever."""
    standing = gate and f"{gate.name}/{gate.state}/{gate.evidence and gate.evidence.round}"
    return f"{change.item}/{change.head}/{standing or 'passed'}"


def waits_on_lead(view: View) -> Iterator[Action]:
    for change, gate in _settled(view):
        if gate and gate.waits_on != "lead":
            continue
        request = wording.request(change)
        if gate and gate.name in view.withheld:
            yield _ask_owner(change, f"{request} Only you may do that.", quiet=True)
            continue
        yield from view.escalate(f"ask/{_occasion(change, gate)}", change, request)
        if view.stalled(change, gate):
            yield _ask_owner(change, request)


def waits_on_host(view: View) -> Iterator[Action]:
    for change in view.changes:
        gate = gates.current(change)
        unseen = change.stale and view.now - change.touched_at >= view.policy.claim_ttl
        slow = gate and gate.waits_on == "host" and not change.stale and view.stalled(change, gate)
        if not change.run and (change.trouble or unseen or slow):
            yield from view.escalate(
                f"host/{_occasion(change, gate)}",
                change,
                f"{wording.name(change)} is at {wording.state(change)}, and its host gives no "
                f"evidence. {change.trouble or 'It has not answered for a long time.'}",
            )


# fmt: off
RULES: dict[str, Callable[[View], Iterator[Action]]] = {
    # rule                                          when → what
    "IdleWithReadyWork":   idle_with_ready_work,    # a free agent, a free change → offer, or start
    "ClaimHeldNoProgress": claim_held_no_progress,  # no evidence for `stall_age` → nudge
    "RepliedThenIdle":     replied_then_idle,       # a turn ended with no evidence → nudge
    "OrphanedClaim":       orphaned_claim,          # its holder is gone → release
    "BlockedUnanswered":   blocked_unanswered,      # a need is overdue → ask the lead
    "ReviewDue":           review_due,              # the head has no review → start a reviewer
    "NobodyToTakeIt":      nobody_to_take_it,       # no agent can be offered it → ask the lead
    # Those seven answer a stall. The rest are the ordinary course of a change.
    "LoopStep":            loop_step,               # new evidence, more to do → the next turn
    "AuthorFinished":      author_finished,         # it is merged → release
    "WaitsOnLead":         waits_on_lead,           # merge, push, complete → ask, and never do
    "WaitsOnHost":         waits_on_host,           # it refuses, or is silent → tell the lead
}
# fmt: on


def decide(view: View) -> list[tuple[str, Action]]:
    """Each action that is due, with the name of its rule. No rule sees a change that is held."""
    held = {change.item for change in view.changes if not change.ready}
    view = replace(
        view,
        changes=[change for change in view.changes if change.ready],
        needs=[need for need in view.needs if need.item not in held],
    )
    due: dict[str, tuple[str, Action]] = {}
    for name, rule in RULES.items():
        for action in rule(view):
            if action.key not in view.ledger:
                due.setdefault(action.key, (name, action))
    return list(due.values())


def no_lead(project: str, lapsed: Grant | None) -> Decision:
    """The only action in a project without a grant. It is taken again each time a grant ends."""
    key = f"no-lead/{project}/{lapsed.granted_at if lapsed else 0}"
    return Decision(key, None, wording.no_lead(project))
