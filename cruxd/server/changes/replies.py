"""Turns the coordinator's facts into the replies that the API gives."""

from typing import cast

from cruxd.protocol.changes import routes
from cruxd.protocol.changes.facts import Change, Grant, Member, Need, Standing
from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.changes import changes
from cruxd.server.changes.policy import gates, wording
from cruxd.server.store import Tx


async def current(tx: Tx, item: int) -> routes.ChangeReply:
    """The change as it is now, after whatever this transaction has done to it."""
    return change(await changes.load(tx, item))


def change(found: Change) -> routes.ChangeReply:
    gate = gates.current(found)
    return {
        "slug": found.slug,
        "item": found.item,
        "project": found.project,
        "title": found.title,
        "role": found.role,
        "ready": found.ready,
        "open": found.live,
        "agent": found.claim.agent if found.claim else None,
        "gate": gate.name if gate else None,
        "waits_on": gate.waits_on if gate else None,
        "next": found.trouble or (gate.summary if gate else wording.state(found)),
        "gates": [_standing(standing) for standing in gates.standings(found)],
        "tasks": [{"text": task.text, "done": task.done} for task in found.tasks],
        "branch": found.branch,
        "workdir": found.workdir,
        "head": found.head,
        "run": found.run,
        "blocked": found.blocked,
        "trouble": found.trouble,
        "progress_at": found.progress_at,
    }


def claim(found: Change) -> routes.ClaimReply:
    assert found.claim
    gate = gates.current(found)
    place = {"slug": found.slug, "item": found.item, "gate": gate and gate.name}
    return cast(routes.ClaimReply, found.claim.model_dump() | place | {"workdir": found.workdir})


# Each reply below has exactly the fields of its fact. tests/protocol/test_change_replies.py
# checks that, because a cast does not.


def _standing(found: Standing) -> routes.StandingReply:
    return cast(routes.StandingReply, found.model_dump(mode="json"))


def evidence(found: Evidence) -> routes.EvidenceReply:
    return cast(routes.EvidenceReply, found.model_dump(mode="json"))


def member(found: Member) -> routes.MemberReply:
    return cast(routes.MemberReply, found.model_dump(mode="json"))


def decision(found: Need) -> routes.DecisionReply:
    return cast(routes.DecisionReply, found.model_dump(mode="json"))


def grant(found: Grant) -> routes.GrantReply:
    return cast(routes.GrantReply, found.model_dump(mode="json"))
