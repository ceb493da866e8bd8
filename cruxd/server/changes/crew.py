"""Handlers for the board, for directing crew members, and for the grants that allow that."""

from cruxd.contract.outcome import Cancel
from cruxd.protocol.changes.operations import (
    AddAgent,
    GiveGrant,
    RemoveAgent,
    RevokeGrant,
    SwarmAssign,
    SwarmNudge,
    SwarmStatus,
    SwarmStop,
)
from cruxd.protocol.changes.routes import Board, ChangeReply, GrantReply, MemberReply, Nudged
from cruxd.server.changes import changes, claims, ledger, replies, roster
from cruxd.server.changes.policy import rules
from cruxd.server.changes.queries import GIVE_GRANT, REVOKE_GRANT, STOP_LOOP
from cruxd.server.hub import Caller, Handler
from cruxd.server.leads import members
from cruxd.server.leads.queries import REMOVE_MEMBER
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.closing import close
from cruxd.server.threads.queries import PROJECT_SLUGS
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
    await claims.take(tx, change, await roster.crew_member(tx, op.agent), sender)
    return await replies.current(tx, change.item)


async def nudge(tx: Tx, caller: Caller, op: SwarmNudge) -> Nudged:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, member.project)
    message = await members.message(
        tx, members.Address(member.project, member.name), sender, op.text
    )
    return {**replies.member(member), "message": message}


async def stop(tx: Tx, caller: Caller, op: SwarmStop) -> MemberReply:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, member.project)
    if change := member.claim and await changes.named(tx, member.claim):
        await tx.run(STOP_LOOP, item=change.item)
    await claims.halt(tx, member.name, Cancel(actor=sender, note=f"{member.name} was stopped"))
    if not member.native:
        await members.message(
            tx,
            members.Address(member.project, member.name),
            sender,
            "Stop work, and wait to hear more.",
        )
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


def _require_user(caller: Caller) -> None:
    if caller.kind != "human":
        raise Refusal("Only the user may give or revoke a grant.", "forbidden")


async def grant(tx: Tx, caller: Caller, op: GiveGrant) -> GrantReply:
    _require_user(caller)
    agent = await members.find(tx, op.lead)
    if agent and agent.kind != "lead":
        raise Refusal(f"{op.lead} is not a lead. Try `cruxd grant lead-{agent.project}`.")
    project = op.project or (agent.project if agent else op.lead.removeprefix("lead-"))
    if not (agent or op.lead.startswith("lead-")):
        raise Refusal(
            f"A lead's name starts with lead-. Try `cruxd grant lead-{project}`.", "invalid"
        )
    slugs = await tx.all(PROJECT_SLUGS)
    if not op.project and project not in slugs:
        known = ", ".join(slugs) or "none yet"
        raise Refusal(
            f"There is no project {project}. Pass --project; there are: {known}.", "not_found"
        )
    no_lead = rules.no_lead(project, (await roster.grants(tx)).get(project))
    if asked := await ledger.thread_of(tx, no_lead.key):
        thread, note = await threads.load(tx, asked), f"{op.lead} has a grant"
        if not thread.closed:
            await close(tx, thread, caller.name, note=note, status=note, drop=False)
    until = op.seconds and tx.now + op.seconds
    await tx.run(GIVE_GRANT, project=project, lead=op.lead, spawn="spawn" in op.scope, until=until)
    tx.ring(changes.TOPIC)
    tx.ring("events")
    return replies.grant((await roster.grants(tx))[project])


async def revoke(tx: Tx, caller: Caller, op: RevokeGrant) -> list[GrantReply]:
    _require_user(caller)
    ended = [
        grant
        for grant in (await roster.grants(tx)).values()
        if grant.in_force(tx.now)
        and op.lead in (None, grant.lead)
        and op.project in (None, grant.project)
    ]
    for grant in ended:
        await tx.run(REVOKE_GRANT, project=grant.project)
    tx.ring(changes.TOPIC)
    tx.ring("events")
    return [replies.grant(grant) for grant in ended]


HANDLERS: list[Handler] = [status, assign, nudge, stop, add_agent, remove_agent, grant, revoke]
