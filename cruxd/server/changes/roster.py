"""The roster of members, and the grants that say who may direct them."""

from cruxd.protocol.changes.facts import COORDINATOR, Grant, Member
from cruxd.server.changes.queries import ALL_GRANTS, ROSTER
from cruxd.server.hub import Caller
from cruxd.server.leads.members import FAILURES_UNTIL_DOWN
from cruxd.server.store import Tx
from cruxd.server.threads.queries import PRESENCE
from cruxd.system.errors import Refusal

_KEPT_NAMES = (COORDINATOR, "user", "supervisor", "reconciler", "checks", "forge")
_KEPT_PREFIXES = ("lead-", "worker-", "review-", "schedule-")


def is_crew_name(name: str) -> bool:
    """Whether a crew member may have this name. It must not pass for a lead, a run or cruxd."""
    return not (name.lower() in _KEPT_NAMES or name.lower().startswith(_KEPT_PREFIXES))


async def members(tx: Tx) -> dict[str, Member]:
    """The agents that were added, and whoever else is tailing a project under a name."""
    rows = sorted(await tx.all(PRESENCE), key=lambda tail: tail.until)
    tails = {tail.actor: tail for tail in rows}
    leads = {grant.lead for grant in (await grants(tx)).values()}
    found = {
        name: Member(
            name=name,
            project=tail.project,
            kind="crew" if is_crew_name(name) and name not in leads else "lead",
            native=False,
            seen_at=tx.now,
        )
        for name, tail in tails.items()
        if tail.project and tail.until > tx.now and name != "user"
    }
    for row in await tx.all(ROSTER):
        until = tails[row.name].until if row.name in tails else None
        tailing = until is not None and until > tx.now
        native = row.native and not (tailing and row.kind == "crew")
        if row.run:
            state = "busy"
        elif native:
            state = "down" if row.failures >= FAILURES_UNTIL_DOWN else "idle"
        else:
            state = "idle" if tailing else "away"
        seen = {"state": state, "seen_at": until and min(until, tx.now)}
        found[row.name] = Member.model_validate(
            vars(row) | seen | {"native": native, "mail": native and row.mail}
        )
    return dict(sorted(found.items()))


async def crew_member(tx: Tx, name: str) -> Member:
    member = (await members(tx)).get(name)
    if not member:
        raise Refusal(
            f"There is no agent {name}. `cruxd agent list` shows the roster.", "not_found"
        )
    if member.kind == "lead":
        raise Refusal(f"{name} is a lead. `cruxd swarm up` and `cruxd swarm down` manage those.")
    return member


async def grants(tx: Tx) -> dict[str, Grant]:
    """Each project's last grant, which may have lapsed."""
    return {
        row.project: Grant.model_validate(
            vars(row) | {"scope": ("nudge", "spawn") if row.spawn else ("nudge",)}
        )
        for row in await tx.all(ALL_GRANTS)
    }


def is_lead_not_user(caller: Caller, act: str) -> bool:
    """Refuses all but the user and a lead, and says which it is, as the host may refuse a lead."""
    if caller.kind not in ("human", "lead"):
        raise Refusal(
            f"Only the user or the lead may {act}. They are asked when it is due.", "forbidden"
        )
    return caller.kind == "lead"


async def require_authority(tx: Tx, caller: Caller, project: str) -> str:
    """The sender's name, if it is the user or the lead that holds the project's grant."""
    sender, grant = caller.name, (await grants(tx)).get(project)
    if sender == COORDINATOR:
        raise Refusal(
            f"Only the coordinator signs as {COORDINATOR}. Choose another --actor.", "forbidden"
        )
    granted = grant and grant.in_force(tx.now) and grant.lead == sender
    if granted or caller.kind == "human":
        return sender
    raise Refusal(
        f"{sender} has no grant for {project}, so it may not direct its agents.\n"
        f"The user gives one with `cruxd grant {sender} --project {project}`.",
        "forbidden",
    )
