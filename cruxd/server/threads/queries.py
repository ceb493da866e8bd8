"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.protocol.threads.routes import (
    Event,
    ListedThread,
    MarkedPost,
    NeedKind,
    OpenNeed,
    Question,
    State,
)
from cruxd.server.store import SqlFile


@dataclass
class ThreadRow:
    """A row of `items`. The fields with defaults are gathered from other tables."""

    id: int
    account: int
    project: str
    state: State
    title: str | None
    status: str | None
    line: str  # The start of the text stands in for a missing title.
    filed: bool  # A lead put the thread in this project.
    unasked: int  # This many runs have started without a human, since one last spoke.
    spawns: int  # Agents asked for this many of those.
    host: str | None
    workdir: str | None
    branch: str | None
    base: str | None
    merged: str | None  # This is the last commit of the branch that was merged.
    created_at: float
    updated_at: float
    text: str
    run: str | None = None  # A thread has at most one open run.
    open_needs: int = 0
    unheard: bool = False  # It has messages that no worker has heard.
    dependants: int = 0  # This many runs are queued `--after` the thread.
    checking: bool = False  # The checks of its branch have yet to settle.
    change: str | None = None  # A thread that is a change has a slug.
    held: bool = False  # It is a change that is not ready.


@dataclass(frozen=True)
class NeedRow:
    """An open need."""

    id: int
    kind: NeedKind
    actor: str
    run: str | None
    run_kind: str | None
    at: float
    question: str

    def as_question(self) -> Question:
        return Question(
            need=self.id, kind=self.kind, actor=self.actor, question=self.question, at=self.at
        )


@dataclass(frozen=True)
class ProjectRow:
    """A project, with the number of its open threads."""

    slug: str
    open: int


@dataclass(frozen=True)
class Presence:
    """The last tail under one name. Its actor counts as present up to the time `until`."""

    project: str  # This is empty for a tail of every project.
    actor: str
    host: str | None
    seen_at: float
    until: float


@dataclass(frozen=True)
class Unindexed:
    """A thread whose posts after the event `indexed_to` are not yet in the search index."""

    item: int
    indexed_to: int
    status: str | None


@dataclass(frozen=True)
class PostText:
    id: int
    text: str


@dataclass(frozen=True)
class WordCount:
    """How often the start of a word is in the index, counted only up to a limit."""

    word: str
    threads: int


_SQL = SqlFile.beside(__file__)

ADD_PROJECT = _SQL.statement("add_project")
ALL_PROJECTS = _SQL.query("all_projects", ProjectRow)
COUNT_OPEN = _SQL.statement("count_open")
PROJECT_SLUGS = _SQL.query("project_slugs", str)
ADD_THREAD = _SQL.query("add_thread", ThreadRow)
GET_THREAD = _SQL.query("get_thread", ThreadRow)
SAVE_THREAD = _SQL.statement("save_thread")
LIST_THREADS = _SQL.query("list_threads", ListedThread)
ADD_NEED = _SQL.query("add_need", int)
NEEDS_OF = _SQL.query("needs_of", NeedRow)
OPEN_NEEDS = _SQL.query("open_needs", OpenNeed)
ANSWER_NEED = _SQL.statement("answer_need")
CLOSE_NEEDS = _SQL.statement("close_needs")
COUNT_FILED_THREAD = _SQL.query("count_filed_thread", int)
FILED_THREADS = _SQL.query("filed_threads", int)
FORGET_FILED_THREADS = _SQL.statement("forget_filed_threads")
ADD_WORDS = _SQL.statement("add_words")
FORGET_PASSING_WORDS = _SQL.statement("forget_passing_words")
NEXT_UNINDEXED = _SQL.query("next_unindexed", Unindexed)
POSTS_TO_INDEX = _SQL.query("posts_to_index", PostText)
INDEXED_TO = _SQL.statement("indexed_to")
INDEXED_WHOLE = _SQL.statement("indexed_whole")
COUNT_WORDS = _SQL.query("count_words", WordCount)
ADD_EVENT = _SQL.query("add_event", int)
EVENTS_OF_THREAD = _SQL.query("events_of_thread", MarkedPost)
EVENTS_AFTER = _SQL.query("events_after", Event)
MESSAGES_AFTER = _SQL.query("messages_after", Event)
LATEST_EVENT = _SQL.query("latest_event", int)
FIRST_EVENT_OF_OPEN_THREADS = _SQL.query("first_event_of_open_threads", int)
MARK_PRESENT = _SQL.statement("mark_present")
PRESENCE = _SQL.query("presence", Presence)
