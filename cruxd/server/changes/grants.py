"""Gives and revokes grants, which let a lead and the coordinator direct a project's crew."""

from cruxd.protocol.changes.operations import GiveGrant, RevokeGrant
from cruxd.protocol.changes.routes import GrantReply
from cruxd.server.changes import changes, ledger, replies, roster
from cruxd.server.changes.policy import rules
from cruxd.server.changes.queries import GIVE_GRANT, REVOKE_GRANT
from cruxd.server.hub import Caller, Handler
from cruxd.server.leads import members
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.closing import close
from cruxd.server.threads.queries import PROJECT_SLUGS
from cruxd.system.errors import Refusal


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


HANDLERS: list[Handler] = [grant, revoke]
