"""Asks hosts for a change's evidence: its worktree, its tests, and the gates after its merge."""

from typing import Never

from cruxd.protocol.base import new_id
from cruxd.protocol.changes.evidence import Look, Seen, Tried, TryGate
from cruxd.protocol.changes.facts import Change
from cruxd.protocol.changes.names import HostGate
from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.changes import changes
from cruxd.server.changes.changes import Stored
from cruxd.server.changes.policy import gates, wording
from cruxd.server.changes.queries import ASK_LOOK, TAKE_LOOK
from cruxd.server.checks import evidence, flow, records
from cruxd.server.hosts import errands, hosts
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.hub import Pending, fingerprint
from cruxd.server.leads import members
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal

_LOOK_LIFE = 600
_LOOKS_PER_REMOTE_CHECK = 10


async def gather(tx: Tx, change: Stored, tick: float) -> None:
    """Sends what is due: a look at the worktree, and the command of a gate that is the host's."""
    # An outside agent or the user may commit at any time, so the host looks at every tick.
    patience = 0.9 * tick if change.look_seen == change.look_asked else _LOOK_LIFE
    due = change.look_asked < change.look_due or tx.now - change.looked_at >= patience
    # A look follows every ending, so during a run one is needed only to find a new worktree.
    wanted = not change.run or (change.branch and not change.has_worktree)
    if due and wanted and (host := await host_of(tx, change)):
        look = await _look(tx, change, awaited=False)
        await errands.send(tx, new_id(), host, look, _LOOK_LIFE)

    gate = gates.current(change)
    waiting = change.run or change.stale or change.trouble
    if not (gate and gate.waits_on == "host" and change.host) or waiting:
        return
    if gate.name == "tests":
        if not ((record := await records.load(tx, change.item)).stage or record.errand):
            await flow.begin(tx, record, required=True)
        return
    errand = fingerprint(f"{change.item} {gate.name} {change.head}")[:32]
    if not await errands.exists(tx, errand):
        await errands.send(tx, errand, change.host, trial(change, "live-test"), flow.JOB_LIFE)


async def _needs_worktree(tx: Tx, change: Stored) -> bool:
    agent = change.claim and not change.has_worktree and await members.find(tx, change.claim.agent)
    return bool(agent and not agent.native)


async def host_of(tx: Tx, change: Stored) -> str | None:
    """The host that has the change's worktree, or else one that can make it."""
    if change.host or not await _needs_worktree(tx, change):
        return change.host
    host = await hosts.any_with(tx, change.project)
    return host.id if host else None


async def _look(tx: Tx, change: Stored, *, awaited: bool) -> Look:
    number = await tx.one(ASK_LOOK, item=change.item)
    gate = gates.current(change)
    prompted = awaited or change.stale or number % _LOOKS_PER_REMOTE_CHECK == 0
    merge = gates.latest(change, "merge") if gate and gate.name == "push" and prompted else None
    return Look(
        item=change.item,
        project=change.project,
        number=number,
        awaited=awaited,
        has_branch=bool(change.branch),
        make=await _needs_worktree(tx, change),
        merged=merge.commit if merge else None,
        into=merge.into if merge else None,
    )


async def look_now(tx: Tx, change: Stored, errand: str) -> Seen | Pending[Never] | None:
    """Has the host look, and waits for its answer. None if there is nothing to look at."""
    if not (host := await host_of(tx, change)):
        return None
    if await errands.exists(tx, errand):
        return await errands.collect(tx, errand, Look)
    return await errands.ask(tx, errand, host, await _look(tx, change, awaited=True))


def trial(
    change: Change, gate: HostGate, *, awaited: bool = False, by_lead: bool = False
) -> TryGate:
    if not change.head:
        raise Refusal(f"{wording.name(change)} has no commit yet.")
    merge = gates.latest(change, "merge")
    return TryGate(
        item=change.item,
        project=change.project,
        gate=gate,
        head=change.head,
        commit=merge.commit if merge else None,
        into=merge.into if merge else None,
        awaited=awaited,
        by_lead=by_lead,
    )


async def _take_look(tx: Tx, errand: SentErrand, asked: Look, answer: Seen | Refusal) -> None:
    if not asked.awaited:
        await errands.forget(tx, errand.id)
    before = await changes.load(tx, asked.item)
    seen = None if isinstance(answer, Refusal) else answer
    merge = gates.latest(before, "merge")
    # Tidying a merged branch away must not void its evidence.
    tidied = seen and merge and merge.passed and not seen.has_worktree
    known = before if not seen or (tidied and seen.head in (None, before.head)) else seen
    facts = {key: getattr(known, key) for key in ("head", "has_worktree", "unsaved")}
    if not await tx.first(TAKE_LOOK, item=asked.item, look=asked.number, **facts):
        return  # a later look has answered first
    thread = await threads.load(tx, asked.item)
    if seen and seen.base and not thread.branch:
        thread.host, thread.workdir = errand.host, seen.workdir
        thread.branch, thread.base = seen.branch, seen.base
        await threads.save(tx, thread)
    # A new branch that is still at its base is not progress.
    if known.head not in (before.head, before.head or thread.base):
        await changes.advance(tx, asked.item)
    if seen and seen.pushed and merge and merge.commit == asked.merged:
        await evidence.record(tx, asked.item, _result(tx, trial(before, "push"), None))
    await changes.set_trouble(tx, before, seen.trouble if seen else str(answer))
    if any(getattr(before, key) != value for key, value in facts.items()):
        thread = await threads.load(tx, asked.item)
        await changes.restate(tx, thread, await changes.load(tx, asked.item))
    elif before.stale:
        tx.ring(changes.TOPIC)
        tx.ring("events")


async def _take_trial(tx: Tx, errand: SentErrand, asked: TryGate, answer: Tried | Refusal) -> None:
    if not asked.awaited:
        await errands.forget(tx, errand.id)
    if not isinstance(answer, Refusal):
        await evidence.record(tx, asked.item, _result(tx, asked, answer.failure))
    elif not asked.awaited:  # the next look clears the trouble, and the gate is then tried again
        await changes.set_trouble(tx, await changes.load(tx, asked.item), str(answer))
    if asked.gate == "push":  # the push also carried every other change that had been merged
        for other in await changes.live(tx):
            if other.project == asked.project and other.item != asked.item:
                await changes.touch(tx, other.item)


def _result(tx: Tx, asked: TryGate, failure: str | None) -> Evidence:
    about = asked.model_dump(include={"gate", "head", "commit", "into"})
    return Evidence(**about, passed=failure is None, detail=failure or "", at=tx.now)


FOLLOW_UPS: list[errands.FollowUp] = [_take_look, _take_trial]
