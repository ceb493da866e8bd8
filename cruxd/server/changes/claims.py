"""An agent's hold on a change: taking it, hearing about it, stopping, and letting go."""

from cruxd.contract.outcome import Cancel
from cruxd.protocol.changes.facts import Change, Member
from cruxd.server.changes import changes, ledger, turns
from cruxd.server.changes.policy import rules, wording
from cruxd.server.changes.queries import ADD_CLAIM, MARK_TOLD, RELEASE_CLAIM
from cruxd.server.leads import members
from cruxd.server.leads.queries import MEMBERS
from cruxd.server.runs import endings
from cruxd.server.runs.queries import GET_RUN
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.topics import QUIET
from cruxd.system.errors import Refusal


async def take(tx: Tx, change: Change, member: Member, actor: str) -> None:
    """Claims the change, from another agent if need be, and starts the loop with a full budget."""
    if member.project != change.project:
        raise Refusal(f"{member.name} works on {member.project}, and not on {change.project}.")
    if member.claim not in (None, change.slug):
        raise Refusal(
            f"{member.name} holds {member.claim}, and an agent holds one change at a time.\n"
            f"`cruxd change release {member.claim}` frees it."
        )
    await turns.REACTOR.catch_up(tx, change.item)  # earlier turns must not count against this claim
    if change.claim and change.claim.agent != member.name:
        await release(tx, change, actor, f"it is now assigned to {member.name}")
    if not await members.find(tx, member.name):  # an agent that only tails has no row yet
        await members.enlist(tx, member.name, member.project, "crew", native=False)
    agent = await tx.one(MEMBERS, name=member.name)
    agent.item, agent.native, agent.failures, agent.retry_at = change.item, member.native, 0, 0
    await members.save(tx, agent)
    await tx.run(ADD_CLAIM, item=change.item, agent=member.name)
    held = f"{member.name} holds the claim"
    await ledger.enter(
        tx, rules.held_key(change.item, member.name), change.item, "Record", actor, held
    )
    change = await changes.advance(tx, change.item)
    thread = await threads.load(tx, change.item)
    await threads.post(tx, thread, "claim", actor, f"{held}.", topic=QUIET)
    if not member.native:
        await changes.touch(tx, change.item)  # the host makes the worktree at its next look
    if member.native or actor != member.name:
        text = wording.assignment(change, thread.text, member.name, native=member.native)
        await tell(tx, change.project, change.item, member.name, actor, text)


async def tell(tx: Tx, project: str, item: int, agent: str, sender: str, text: str) -> None:
    """Sends an agent a message about a change. If it holds the claim, it counts as informed."""
    await tx.run(MARK_TOLD, item=item, agent=agent)
    await members.message(tx, project, agent, sender, text)


async def halt(tx: Tx, name: str, cancel: Cancel, *, sparing: str | None = None) -> None:
    """Drops a member's unread mail, and cancels its turn unless that run is `sparing`."""
    if not (agent := await members.find(tx, name)):
        return
    await members.skip_mail(tx, agent)
    if agent.run not in (None, sparing):
        await endings.stop(tx, await tx.one(GET_RUN, id=agent.run), cancel)


async def release(
    tx: Tx, change: Change, actor: str, why: str, *, quiet: bool = False, sparing: str | None = None
) -> None:
    """Frees the change. Its branch and worktree stay, for whoever claims it next."""
    if not change.claim:
        return
    name = change.claim.agent
    await tx.run(RELEASE_CLAIM, item=change.item)
    await halt(tx, name, Cancel(actor=actor, note=why), sparing=sparing)
    agent = await tx.one(MEMBERS, name=name)
    agent.item = None
    await members.save(tx, agent)
    text = f"The claim of {name} on {wording.name(change)} is released: {why}."
    thread = await threads.load(tx, change.item)
    await threads.post(tx, thread, "claim", actor, text, topic=QUIET if quiet else "activities")
    if not agent.native and actor != name:  # only a message can stop an outside agent
        await members.message(tx, agent.project, name, actor, text)
    tx.ring(changes.TOPIC)
