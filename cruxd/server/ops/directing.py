"""The lead's tools, the roster, and the grants that say who may use them."""

from cruxd.contract.outcome import Cancel
from cruxd.coordinator import rules
from cruxd.coordinator.facts import Need
from cruxd.protocol.base import Signed
from cruxd.protocol.coordinator import (
    AddAgent,
    Board,
    ClaimRow,
    GiveGrant,
    RemoveAgent,
    RevokeGrant,
    SwarmAssign,
    SwarmNudge,
    SwarmStatus,
    SwarmStop,
)
from cruxd.server import agents, threads
from cruxd.server.coordination import changes, claims, ledger, roster
from cruxd.server.hub import Caller, handles
from cruxd.server.ops.threads import close
from cruxd.server.store import Row, Tx
from cruxd.system.errors import Refusal


@handles
async def status(tx: Tx, caller: Caller, op: SwarmStatus) -> Row:
    only = caller.project or op.project
    live = [change for change in await changes.live(tx) if only in (None, change.project)]
    rows = [changes.row(change) for change in live]
    needs = await tx.all("threads.open_needs", project=only)
    grants = (await roster.grants(tx)).values()
    return Board(
        changes=tuple(rows),
        claims=tuple(
            ClaimRow(**dict(c.claim), slug=c.slug, item=c.item, gate=row.gate, workdir=c.workdir)
            for c, row in zip(live, rows, strict=True)
            if c.claim
        ),
        roster=tuple(m for m in (await roster.members(tx)).values() if only in (None, m.project)),
        decisions=tuple(Need.model_validate(need) for need in needs if need["kind"] == "decide"),
        grants=tuple(g for g in grants if g.in_force(tx.now) and only in (None, g.project)),
    ).model_dump(mode="json")


@handles
async def assign(tx: Tx, caller: Caller, op: SwarmAssign) -> Row:
    change = await changes.find(tx, op.slug, caller)
    sender = await roster.require_authority(tx, caller, op, change.project)
    await claims.take(tx, change, await roster.crew_member(tx, op.agent), sender)
    return await changes.reply(tx, change.item)


@handles
async def nudge(tx: Tx, caller: Caller, op: SwarmNudge) -> Row:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, op, member.project)
    message = await agents.message(tx, dict(member), sender, op.text)
    return member.model_dump(mode="json") | {"message": message}


@handles
async def stop(tx: Tx, caller: Caller, op: SwarmStop) -> Row:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, op, member.project)
    if change := member.claim and await changes.named(tx, member.claim):
        await tx.run("coordinator.stop_loop", item=change.item)
    await claims.halt(tx, member.name, Cancel(actor=sender, note=f"{member.name} was stopped"))
    if not member.native:
        await agents.message(tx, dict(member), sender, "Stop work, and wait to hear more.")
    return member.model_dump(mode="json")


@handles
async def add_agent(tx: Tx, caller: Caller, op: AddAgent) -> Row:
    project, before = caller.project or op.project, await agents.find(tx, op.name)
    if not roster.is_crew_name(op.name) or (before and before["kind"] == "lead"):
        raise Refusal(f"The name {op.name} is kept for cruxd's own use. Choose another.", 400)
    if before and before["project"] != project:
        raise Refusal(f"{before['project']} already has an agent {op.name}. Choose another name.")
    await agents.enlist(
        tx, op.name, project, "crew", native=not op.outside, role=op.role, model=op.model
    )
    tx.ring(changes.TOPIC)
    return (await roster.crew_member(tx, op.name)).model_dump(mode="json")


@handles
async def remove_agent(tx: Tx, caller: Caller, op: RemoveAgent) -> Row:
    member = await roster.crew_member(tx, op.agent)
    sender = await roster.require_authority(tx, caller, op, member.project)
    why = f"{member.name} was removed"
    if change := member.claim and await changes.named(tx, member.claim):
        await claims.release(tx, change, sender, why)
    await claims.halt(tx, member.name, Cancel(actor=sender, note=why))
    await tx.run("agents.remove", name=member.name)
    return member.model_dump(mode="json")


async def _require_user(tx: Tx, caller: Caller, op: Signed) -> None:
    if not await roster.is_user(tx, caller, op):
        raise Refusal("Only the user may give or revoke a grant.", 403)


@handles
async def grant(tx: Tx, caller: Caller, op: GiveGrant) -> Row:
    await _require_user(tx, caller, op)
    agent = await agents.find(tx, op.lead)
    if agent and agent["kind"] != "lead":
        raise Refusal(f"{op.lead} is not a lead. Try `cruxd grant lead-{agent['project']}`.")
    project = op.project or (agent["project"] if agent else op.lead.removeprefix("lead-"))
    if not (agent or op.lead.startswith("lead-")):
        raise Refusal(f"A lead's name starts with lead-. Try `cruxd grant lead-{project}`.", 400)
    slugs = [row["slug"] for row in await tx.all("threads.slugs")]
    if not op.project and project not in slugs:
        known = ", ".join(slugs) or "none yet"
        raise Refusal(f"There is no project {project}. Pass --project; there are: {known}.", 404)
    no_lead = rules.no_lead(project, (await roster.grants(tx)).get(project))
    if asked := await ledger.find(tx, no_lead.key):
        thread, note = await threads.load(tx, asked["item"]), f"{op.lead} has a grant"
        if not thread.closed:
            await close(tx, thread, caller.byline(op), note=note, status=note, drop=False)
    until = op.seconds and tx.now + op.seconds
    await tx.run(
        "coordinator.grant", project=project, lead=op.lead, spawn="spawn" in op.scope, until=until
    )
    tx.ring(changes.TOPIC)
    tx.ring("events")
    return (await roster.grants(tx))[project].model_dump(mode="json")


@handles
async def revoke(tx: Tx, caller: Caller, op: RevokeGrant) -> list[Row]:
    await _require_user(tx, caller, op)
    ended = [
        grant
        for grant in (await roster.grants(tx)).values()
        if grant.in_force(tx.now)
        and op.lead in (None, grant.lead)
        and op.project in (None, grant.project)
    ]
    for grant in ended:
        await tx.run("coordinator.revoke", project=grant.project)
    tx.ring(changes.TOPIC)
    tx.ring("events")
    return [grant.model_dump(mode="json") for grant in ended]
