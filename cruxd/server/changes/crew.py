"""Handlers for the board, and for adding, directing and removing crew members."""

from cruxd.contract.outcome import Cancel
from cruxd.protocol.changes.operations import (
    AddAgent,
    RemoveAgent,
    SwarmAssign,
    SwarmNudge,
    SwarmStatus,
    SwarmStop,
)
from cruxd.protocol.changes.routes import Board, ChangeReply, MemberReply, Nudged
from cruxd.server.changes import changes, claims, replies, roster
from cruxd.server.changes.queries import STOP_LOOP
from cruxd.server.hub import Caller, Handler
from cruxd.server.leads import members
from cruxd.server.leads.queries import REMOVE_MEMBER
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.runs.queries import GET_RUN
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal


async def status(tx: Tx, caller: Caller, op: SwarmStatus) -> Board:
    only = caller.project or op.project
    live = [change for change in await changes.live(tx) if only in (None, change.project)]
    needs = await changes.open_needs(tx, only)
    grants = (await roster.grants(tx)).values()
    everyone = (await roster.members(tx)).values()
    return {
        "changes": [replies.change(change) for change in live],
        "claims": [replies.claim(change) for change in live if change.claim],
        "roster": [replies.member(member) for member in everyone if only in (None, member.project)],
        "decisions": [replies.decision(need) for need in needs if need.kind == "decide"],
        "grants": [
            replies.grant(g) for g in grants if g.in_force(tx.now) and only in (None, g.project)
        ],
    }


async def assign(tx: Tx, caller: Caller, op: SwarmAssign) -> ChangeReply:
    change = await changes.find(tx, op.slug, caller)
    sender = await roster.require_authority(tx, caller, change.project)
    (await threads.load(tx, change.item)).refuse_if_held(caller)
    if not change.ready:  # Otherwise its loop would end after one turn.
        await changes.edit(tx, change, ready=True)
    await claims.take(tx, change, await roster.crew_member(tx, op.agent), sender)
    return await replies.current(tx, change.item)


async def nudge(tx: Tx, caller: Caller, op: SwarmNudge) -> Nudged:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, member.project)
    if earlier := await members.repeated(tx, member.name, sender, op.text):
        return {**replies.member(member), "message": earlier, "repeated": True}
    row = await members.find(tx, member.name)
    if row and row.run and (item := (await tx.one(GET_RUN, id=row.run)).item):
        # The member is in the middle of a turn, so the inbox of that turn's thread is quicker.
        thread, by = await threads.load(tx, item), Sender.of(caller)
        message, _ = await sending.send(tx, thread, by, op.text, topic="messages", member=row.name)
    else:
        message = await members.message(tx, member.project, member.name, sender, op.text)
    return {**replies.member(member), "message": message, "repeated": False}


async def stop(tx: Tx, caller: Caller, op: SwarmStop) -> MemberReply:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, member.project)
    if change := member.claim and await changes.named(tx, member.claim):
        await tx.run(STOP_LOOP, item=change.item)
    await claims.halt(tx, member.name, Cancel(actor=sender, note=f"{member.name} was stopped"))
    if not member.native:
        text = "Stop work, and wait to hear more."
        await members.message(tx, member.project, member.name, sender, text)
    return replies.member(member)


async def add_agent(tx: Tx, caller: Caller, op: AddAgent) -> MemberReply:
    project, before = caller.project or op.project, await members.find(tx, op.name)
    if not roster.is_crew_name(op.name) or (before and before.kind == "lead"):
        raise Refusal(f"The name {op.name} is kept for cruxd's own use. Choose another.", "invalid")
    if before and before.project != project:
        raise Refusal(f"{before.project} already has an agent {op.name}. Choose another name.")
    await members.enlist(
        tx, op.name, project, "crew", native=not op.outside, role=op.role, model=op.model
    )
    tx.ring(changes.TOPIC)
    return replies.member(await roster.crew_member(tx, op.name))


async def remove_agent(tx: Tx, caller: Caller, op: RemoveAgent) -> MemberReply:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, member.project)
    why = f"{member.name} was removed"
    if change := member.claim and await changes.named(tx, member.claim):
        await claims.release(tx, change, sender, why)
    await claims.halt(tx, member.name, Cancel(actor=sender, note=why))
    await tx.run(REMOVE_MEMBER, name=member.name)
    return replies.member(member)


HANDLERS: list[Handler] = [status, assign, nudge, stop, add_agent, remove_agent]
