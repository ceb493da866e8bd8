"""What a host and the server say to each other."""

from pydantic import Field

from cruxd.contract.letters import Letter
from cruxd.contract.outcome import UNNAMED_CLI, Cancel, Kind, Outcome
from cruxd.protocol.base import Id, Line, Number, Operation, Slug, Value, Wait, Word
from cruxd.protocol.changes.names import LeadAct
from cruxd.protocol.forges.errands import Automation
from cruxd.protocol.hosts import routes
from cruxd.protocol.hosts.limits import Limits
from cruxd.protocol.messages.mail import Enclosure, Mail
from cruxd.protocol.runs.operations import Options, Start
from cruxd.protocol.sandbox.operations import Allowance
from cruxd.protocol.wire import Route


class Offer(Value):
    """What a host can take on."""

    name: Line
    projects: dict[Slug, str | None] = Field(description="Each with its git checkout, if any.")
    plain: tuple[Slug, ...] = Field(
        default=(), description="Those whose checkout is a plain folder, in which runs take turns."
    )
    limits: Limits
    forges: dict[Slug, Automation] = Field(default_factory=dict)
    lead_may: dict[Slug, tuple[LeadAct, ...]] = Field(
        default_factory=dict, description="What it lets the lead of each project do."
    )
    trouble: str | None = Field(default=None, description="Why it can start nothing just now.")
    clis: tuple[Slug, ...] = Field(default=(UNNAMED_CLI,), description="The agent CLIs it knows.")
    orders: dict[str, tuple[Slug, ...]] = Field(
        default_factory=dict,
        description="The CLI and then its fallbacks, by `PROJECT` or by `PROJECT KIND`.",
    )

    def order(self, project: str, kind: Kind = "worker") -> tuple[str, ...]:
        return self.orders.get(f"{project} {kind}") or self.orders.get(project) or (UNNAMED_CLI,)


class Assignment(Value):
    """A run, as handed to a host. It names a project and carries text, and never a command."""

    run: Id
    kind: Kind
    item: Number | None
    project: Slug
    brief: str
    token: str
    options: Options
    cli: Slug = UNNAMED_CLI
    in_place: bool
    has_worktree: bool = False
    allowance: Allowance | None = None  # what the owner has granted its thread
    resume: Word | None = None  # the session to continue
    resume_run: Id | None = None  # that session's last run, whose folder says where it ran
    spent: float = 0  # what that conversation has cost so far
    afresh: str | None = None  # what a new conversation needs first, if that one has expired
    letters: tuple[Letter, ...] = ()  # the thread's waiting messages, which go in the brief
    files: tuple[Enclosure, ...] = ()  # all of the thread's attachments


class Errand(Value):
    """A question that only a host can answer, such as a worker's logs or a thread's diff."""

    id: Id
    task: str
    details: dict[str, object]


class Held(Value):
    """A run that is on this host, by the server's record."""

    run: Id
    item: Number | None
    cancel: Cancel | None
    project: Slug
    started: bool  # The host has said that its worker was alive.
    session_id: Word | None


class Work(Value):
    turn: int
    start: tuple[Assignment, ...] = ()
    stop: tuple[Held, ...] = ()
    missing: tuple[Held, ...] = ()  # not among those that the host said it holds
    errands: tuple[Errand, ...] = ()
    mail: tuple[Mail, ...] = ()


class TakeWork(Operation):
    """A host's long poll: say what it holds, and wait for something to do."""

    route = Route[Work]("POST /api/hosts/{host}/work", read=Work.model_validate)
    replayable = False
    host: Id
    turn: int = Field(description="From the last reply. A stale poll changes nothing.")
    offer: Offer
    holding: tuple[Id, ...] = Field(description="Its runs, its errands and its mail.")
    stopping: tuple[Id, ...] = ()
    wait: Wait = 0


class Supervised(Value):
    """The run to supervise. With no `assignment`, it is another's run, for the caller to follow."""

    item: Number
    run: Id
    assignment: Assignment | None = None
    warning: str | None = None


class Supervise(Start):
    """Open a run that the caller supervises, outside the queue."""

    route = Route[Supervised]("PUT /api/runs/{run}", read=Supervised.model_validate)
    replayable = False
    run: Id
    host: Id
    host_name: Line
    project_cli: Slug = Field(default=UNNAMED_CLI, description="The CLI that its project uses.")
    checkout: str | None = Field(default=None, description="The git checkout that it will work in.")


class Started(Operation):
    """Say that a run's worker is alive."""

    route = routes.STARTED
    run: Id
    pid: Number
    session_id: Word | None = None  # None if only the agent's output will give it
    workdir: str
    branch: str | None = None
    base: str | None = None


class Deliver(Operation):
    """Post a run's outcome. Only the first counts, so it is safe to repeat."""

    route = routes.DELIVER
    run: Id
    outcome: Outcome


class Reply(Operation):
    """Answer an errand."""

    route = routes.REPLY
    errand: Id
    answer: object = None
    refusal: str | None = None
