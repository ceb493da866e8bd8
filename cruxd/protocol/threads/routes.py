"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, TypedDict

from cruxd.contract.names import Ending
from cruxd.protocol.checks.routes import Checks, ChecksInFull
from cruxd.protocol.forges.routes import ThreadOnForge
from cruxd.protocol.wire import Route

State = Literal["idle", "acknowledged", "working", "blocked", "done", "dropped"]
NeedKind = Literal["decide", "answer", "secret", "desk", "world"]
Topic = Literal["items", "activities", "decisions"]


class ThreadSummary(TypedDict):
    """A thread as it stands after the operation."""

    id: int
    project: str
    state: State
    title: str | None
    status: str | None


class ListedThread(ThreadSummary):
    """A thread in a list. `text` is only the start of its text."""

    text: str
    branch: str | None
    created_at: float
    updated_at: float
    ending: Ending | None
    checks: Checks | None


class Post(TypedDict):
    """One activity on a thread. `run` is the run that it came from or is about."""

    id: int
    topic: str
    type: str
    actor: str
    run: str | None
    at: float
    text: str


class MarkedPost(Post):
    """A post. `message` says whether a worker has heard it, and is null if none is meant to."""

    message: Literal["waiting", "heard"] | None


class AttachedFile(TypedDict):
    """An attachment. `size` is in bytes."""

    id: str
    name: str
    size: int


class ShownPost(MarkedPost):
    """A post, with the files that came with it."""

    attachments: list[AttachedFile]


class Question(TypedDict):
    """A need that is waiting for its answer. `need` is its id, and `actor` raised it."""

    need: int
    kind: NeedKind
    actor: str
    question: str
    at: float


class ThreadPage(ThreadOnForge, ThreadSummary):
    """A thread with a page of its activities, oldest first. `older` says that more precede them.

    If the thread is a change, `change` is its slug, and `held` says that it is not ready.
    """

    text: str
    change: str | None
    held: bool
    run: str | None
    model: str | None
    workdir: str | None
    branch: str | None
    created_at: float
    updated_at: float
    checks: ChecksInFull | None
    needs: list[Question]
    activities: list[ShownPost]
    older: bool
    siblings: list[int]


class Posted(TypedDict):
    """The new activity's id, and where it was posted. `item` is null for a post on a project."""

    id: int
    item: int | None
    project: str


class NeedRaised(ThreadSummary):
    """The blocked thread, and the id of its new need."""

    item: int
    need: int


class OpenNeed(Question):
    """An open need with its thread. Both `id` and `item` are the thread's number."""

    id: int
    item: int
    project: str
    title: str


class NeedAnswered(ThreadSummary):
    """The thread, and the need that was answered. `resuming` says that its worker will go on."""

    need: int
    kind: NeedKind
    resuming: bool


class ThreadClosed(ThreadSummary):
    """The closed thread. `run` is a run that is being stopped, and `slug` names a change."""

    run: str | None
    slug: str | None


class Tailer(TypedDict):
    """Someone who has tailed a project under a name. `present` says that they still do."""

    actor: str
    host: str | None
    seen_at: float
    present: bool


class LeadHost(TypedDict):
    """The host that runs a native lead."""

    host: str | None
    host_name: str | None


class Project(TypedDict):
    """A project. `open` counts its open threads, and `lead` is the state of its lead."""

    slug: str
    open: int
    hosts: list[str]
    crew: list[str]
    tails: list[Tailer]
    lead: str
    native: LeadHost | None


class Event(Post):
    """A post with its project and its thread. `item` is null for a post on a project.

    `change` is the thread's slug, if the thread is a change.
    """

    project: str
    item: int | None
    change: str | None


class Events(TypedDict):
    """The next events, oldest first. Pass `cursor` as `after` to go on from them."""

    events: list[Event]
    cursor: int


NEW_THREAD = Route[ThreadSummary]("POST /api/items")
LIST = Route[list[ListedThread]]("GET /api/items")
SHOW = Route[ThreadPage]("GET /api/items/{item}")
ACCEPT = Route[ThreadSummary]("POST /api/items/{item}/accept")
ACTIVITY = Route[Posted]("POST /api/activities", timeless=True)
NEED = Route[NeedRaised]("POST /api/items/{item}/needs", timeless=True)
NEEDS = Route[list[OpenNeed]]("GET /api/needs")
ANSWER = Route[NeedAnswered]("POST /api/items/{item}/answer")
MOVE_THREAD = Route[ThreadSummary]("POST /api/items/{item}/route")
DONE = Route[ThreadClosed]("POST /api/items/{item}/done")
PROJECTS = Route[list[Project]]("GET /api/projects")
TAIL = Route[Events]("GET /api/events")
