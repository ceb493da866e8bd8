"""The thread verbs, and the stream of their events."""

from typing import Annotated, Literal

from pydantic import Field

from cruxd.protocol.base import (
    COMMAS,
    EVERYONE,
    LEADS,
    POSTERS,
    Line,
    Number,
    Operation,
    Signed,
    Slug,
    Text,
    Wait,
)
from cruxd.protocol.threads import routes
from cruxd.protocol.threads.routes import NeedKind, State, Topic

Page = Annotated[int, Field(ge=1, le=1000)]


class NewThread(Signed):
    """Start a new thread in a project."""

    route, roles, tool = routes.NEW_THREAD, LEADS, "push"
    project: Slug
    text: Text
    title: Line | None = None


class List(Operation):
    """List threads, newest first. Pass the last row's id as `before` for the next page.

    `ending` is that of a thread's latest run: null while it is open, or if there has been none.
    """

    route, roles, tool = routes.LIST, LEADS, "list"
    project: Slug | None = None
    state: Literal["open", "all", "died", State] = Field(
        default="open", description="`died` lists the threads whose latest run died."
    )
    search: Line | None = Field(
        default=None,
        description="A thread's number, or words that must each start a word of its title, its "
        "status line, its text or its posts.",
    )
    before: Number | None = None
    limit: Page = 50


class Show(Operation):
    """Read one thread, with its latest activities, its open needs and its open run."""

    route, roles, tool = routes.SHOW, EVERYONE, "show"
    item: Number
    before: Number | None = Field(default=None, description="Only activities older than this one.")
    limit: Page = 200


class Accept(Signed):
    """Take a thread on, with a short title and a status line. It becomes `working`."""

    route, roles, tool = routes.ACCEPT, LEADS, "accept"
    item: Number
    title: Line | None = None
    status: Line | None = None
    reopen: bool = False


class Activity(Signed):
    """Post on a thread, or with no thread on a project. It alerts nobody."""

    route, roles, tool = routes.ACTIVITY, POSTERS, "activity"
    text: Text
    item: Number | None = None
    project: Slug | None = None
    type: Slug = "note"
    status: Line | None = None


class Need(Signed):
    """Ask the owner for something. The thread becomes `blocked`, and the owner gets a push."""

    route, roles, tool = routes.NEED, POSTERS, "need"
    item: Number
    kind: NeedKind
    question: Text
    status: Line | None = None
    reopen: bool = False


class Needs(Operation):
    """List the open needs, oldest first."""

    route, roles, tool = routes.NEEDS, LEADS, "needs"
    project: Slug | None = None


class Answer(Signed):
    """Answer a thread's open need. The worker that asked goes on with the answer."""

    route, roles, tool = routes.ANSWER, LEADS, "answer"
    item: Number
    text: Text
    need: Number | None = Field(default=None, description="Which need, if the thread has several.")
    resume: bool = True


class MoveThread(Signed):
    """Move a thread to another project, whose lead wakes."""

    route, roles, tool = routes.MOVE_THREAD, LEADS, "route"
    item: Number
    project: Slug
    note: Text


class Done(Signed):
    """Close a thread, and stop its worker."""

    route, roles, tool = routes.DONE, LEADS, "done"
    item: Number
    note: Text | None = None
    status: Line | None = None
    drop: bool = False


class Projects(Operation):
    """List the projects, with their open threads, their hosts and their lead's presence."""

    route, roles, tool = routes.PROJECTS, LEADS, "projects"


class Tail(Operation):
    """Wait for events after a cursor. With no cursor, start at the oldest open thread."""

    route, roles = routes.TAIL, LEADS
    project: Slug | None = None
    topics: Annotated[tuple[Topic, ...], COMMAS] = ("items", "activities", "decisions")
    after: Number | Literal["now"] | None = None
    actor: Line | None = Field(
        default=None, description="Marks it present, and hides its own events."
    )
    host: Line | None = Field(default=None, description="The id of the machine that is tailing.")
    wait: Wait = 0

    @classmethod
    def writes(cls) -> bool:
        return True  # Though it is a GET, a tail records that its actor is present.
