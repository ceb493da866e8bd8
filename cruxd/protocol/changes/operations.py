"""Changes, agents, claims and grants, and the lead's tools."""

from typing import Annotated

from pydantic import Field

from cruxd.protocol.base import (
    EVERYONE,
    LEADS,
    POSTERS,
    Id,
    Line,
    Operation,
    Signed,
    Slug,
    Text,
    Wait,
    Word,
    new_id,
)
from cruxd.protocol.changes import routes
from cruxd.protocol.changes.names import HostGate, Scope

_LEADS_AND_CREW = POSTERS.difference({"worker"})
_Tasks = Annotated[tuple[Line, ...], Field(max_length=200)]


class SwarmStatus(Operation):
    """The board: open changes with their gates, the claims, the roster, decisions and grants."""

    route, roles, tool = routes.SWARM_STATUS, _LEADS_AND_CREW, "swarm_status"
    project: Slug | None = None


class SwarmAssign(Signed):
    """Give a change to an agent, and start its loop. You hear no more until a rule fires."""

    route, roles, tool = routes.SWARM_ASSIGN, LEADS, "swarm_assign"
    agent: Slug
    slug: Slug


class SwarmNudge(Signed):
    """Send an agent a message. The same message twice in a row is delivered once."""

    route, roles, tool = routes.SWARM_NUDGE, LEADS, "swarm_nudge"
    agent: Slug
    text: Text


class SwarmStop(Signed):
    """Stop an agent's turn and its loop. It keeps its claim until that is assigned or released."""

    route, roles, tool = routes.SWARM_STOP, LEADS, "swarm_stop"
    agent: Slug


class GiveGrant(Signed):
    """Let a lead direct a project's agents, with the coordinator as its delegate."""

    route = routes.GIVE_GRANT
    lead: Slug
    project: Slug | None = Field(default=None, description="By default, the lead's own.")
    scope: tuple[Scope, ...] = ("nudge",)
    seconds: Annotated[float, Field(gt=0)] | None = None


class RevokeGrant(Signed):
    """End the grant of one lead, of one project, or of all."""

    route = routes.REVOKE_GRANT
    lead: Slug | None = None
    project: Slug | None = None


class AddAgent(Signed):
    """Put an agent on a project's roster, or set its role and model anew."""

    route, roles, tool = routes.ADD_AGENT, LEADS, "agent_add"
    name: Slug
    project: Slug
    role: Slug | None = None
    model: Word | None = None
    outside: bool = Field(default=False, description="It runs by itself, and reads a tail.")


class RemoveAgent(Signed):
    """Take an agent off the roster. Its turn stops, and its claim is released."""

    route, roles, tool = routes.REMOVE_AGENT, LEADS, "agent_remove"
    agent: Slug


class AddChange(Signed):
    """Start a thread that must pass the project's gates. `- [ ] …` lines in it are tasks too."""

    route, roles, tool = routes.ADD_CHANGE, LEADS, "change_add"
    slug: Slug
    project: Slug
    text: Text
    role: Slug | None = Field(default=None, description="Offer it only to agents with this role.")
    tasks: _Tasks = ()
    ready: bool = Field(default=False, description="Offer it to an idle agent now.")


class ShowChange(Operation):
    """One change: its tasks, its gates, all its evidence, and what the coordinator has done."""

    route, roles, tool = routes.SHOW_CHANGE, EVERYONE, "change_show"
    slug: Slug


class EditChange(Signed):
    """Mark a change ready or not, set its role, or add tasks."""

    route, roles, tool = routes.EDIT_CHANGE, LEADS, "change_edit"
    slug: Slug
    ready: bool | None = None
    role: Slug | None = None
    tasks: _Tasks = ()
    reload_gates: bool = Field(default=False, description="Read the gate file again. Users only.")


class CheckTasks(Signed):
    """Check off tasks by number, from 1."""

    route, roles, tool = routes.CHECK_TASKS, POSTERS, "change_check"
    slug: Slug
    numbers: Annotated[tuple[int, ...], Field(min_length=1, max_length=200)]
    done: bool = True


class ClaimChange(Signed):
    """Take a change on as `actor`, or acknowledge its assignment."""

    route, roles, tool = routes.CLAIM_CHANGE, _LEADS_AND_CREW, "change_claim"
    slug: Slug


class ReleaseChange(Signed):
    """Give up a change's claim. Its branch and worktree stay."""

    route, roles, tool = routes.RELEASE_CHANGE, _LEADS_AND_CREW, "change_release"
    slug: Slug


class ReviewChange(Signed):
    """Start a reviewer on a change's head commit."""

    route, roles, tool = routes.REVIEW_CHANGE, LEADS, "change_review"
    slug: Slug


class Awaited(Signed):
    """An operation that waits for an answer from the change's host."""

    slug: Slug
    errand: Id = Field(default_factory=new_id, description="Names this try, for asking again.")
    wait: Wait = 25


class Gather(Awaited):
    """Have the host look at a change's worktree and its remote now, and not at the next tick."""

    route, roles, tool = routes.GATHER, POSTERS, "change_gather"


class RunGate(Awaited):
    """Push the merged result, deploy it, or run the tests or the live test again.

    While `passed` is null, ask again with the same `errand`.
    """

    route, roles, tool = routes.RUN_GATE, LEADS, "change_run"
    gate: HostGate


class Complete(Awaited):
    """Close a change that has passed every gate, or list the evidence that it lacks."""

    route, roles, tool = routes.COMPLETE, LEADS, "complete"
    note: Text | None = None
    status: Line | None = None
