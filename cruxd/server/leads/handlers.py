"""Starting and stopping leads."""

import json

from cruxd.contract.lead_brief import name_of
from cruxd.contract.outcome import Cancel
from cruxd.protocol.leads.operations import StartLead, StopLead
from cruxd.protocol.leads.routes import LeadStarted, LeadStopped
from cruxd.server.accounts.handlers import issue_token
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.leads import members
from cruxd.server.leads.queries import (
    EVENT_BEYOND,
    FORGET_PRESENCE,
    MEMBERS,
    OPEN_THREADS,
    REVOKE_LEAD_TOKENS,
    MemberRow,
)
from cruxd.server.runs import endings
from cruxd.server.runs.queries import GET_RUN
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal

_CATCH_UP = 200  # missed events that are worth replaying
_LISTED = 25


async def start_lead(tx: Tx, caller: Caller, op: StartLead) -> LeadStarted:
    name, native = name_of(op.project), op.backend == "native"
    before = await members.find(tx, name)
    if before and before.native and (before.host != op.host or not native):
        if members.native_state(before, await hosts.everyone(tx)) in ("idle", "busy"):
            raise Refusal(f"{name} is already up. Run `cruxd swarm down` on its host first.")
        await _cancel_turn(tx, before, "the lead was replaced", abandon=True)
    await _disown(tx, name, op.project)
    role, model = (before.role, before.model) if before else (None, None)
    await members.enlist(
        tx, name, op.project, "lead", native=native, host=op.host, role=role, model=model
    )
    if not native:
        issued = await issue_token(tx, caller.account, "lead", name, op.project)
        return {"name": name, "token": issued["token"]}
    if not before or (not before.native and await _far_behind(tx, before)):
        await _introduce(tx, await tx.one(MEMBERS, name=name))
    return {"name": name}


async def _far_behind(tx: Tx, lead: MemberRow) -> bool:
    place = {"project": lead.project, "after": lead.inbox_at}
    return await tx.first(EVENT_BEYOND, **place, skip=_CATCH_UP) is not None


async def _introduce(tx: Tx, lead: MemberRow) -> None:
    """Starts the lead's inbox from now, with the open threads in place of their history."""
    await members.skip_mail(tx, lead)
    threads = await tx.all(OPEN_THREADS, project=lead.project, limit=_LISTED + 1)
    if threads:
        more = " There are more; `crux list` has them all." * (len(threads) > _LISTED)
        listing = json.dumps(threads[:_LISTED], ensure_ascii=False)
        text = f"These threads were open before you started, and are yours now.{more} {listing}"
        await members.message(tx, lead.project, lead.name, "supervisor", text)


async def stop_lead(tx: Tx, caller: Caller, op: StopLead) -> LeadStopped | Pending[LeadStopped]:
    tx.watch(f"host:{op.host}")
    name = name_of(op.project)
    lead = await members.find(tx, name)
    if not lead or lead.host != op.host:
        return {"name": name, "run": None}
    await _disown(tx, name, op.project)
    if lead.native:
        lead.native = False
        await members.save(tx, lead)
        await _cancel_turn(tx, lead, "swarm down")
    reply: LeadStopped = {"name": name, "run": (await tx.one(MEMBERS, name=name)).run}
    return Pending(reply) if reply["run"] else reply


async def _cancel_turn(tx: Tx, lead: MemberRow, note: str, *, abandon: bool = False) -> None:
    if lead.run:
        run = await tx.one(GET_RUN, id=lead.run)
        await endings.stop(tx, run, Cancel(actor="user", note=note), abandon=abandon)


async def _disown(tx: Tx, name: str, project: str) -> None:
    """Ensures that a leftover exec lead cannot act, and that its tail counts for no new lead."""
    await tx.run(REVOKE_LEAD_TOKENS, name=name)
    await tx.run(FORGET_PRESENCE, name=name, project=project)


HANDLERS: list[Handler] = [start_lead, stop_lead]
