"""A thread within a transaction: loading it, moving it, posting on it and alerting its owner."""

from dataclasses import dataclass

from cruxd.protocol.base import LEADS
from cruxd.protocol.threads.routes import NeedKind, ThreadSummary
from cruxd.server.changes.queries import SET_LIVE
from cruxd.server.checks.queries import WATCH_BRANCH
from cruxd.server.hub import Caller
from cruxd.server.notifications.queries import ADD_NOTIFICATION
from cruxd.server.runs.queries import GET_RUN
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import search, states, thread_limits
from cruxd.server.threads.queries import (
    ADD_EVENT,
    ADD_NEED,
    ADD_THREAD,
    COUNT_OPEN,
    GET_THREAD,
    SAVE_THREAD,
    ThreadRow,
)
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line


@dataclass
class Thread(ThreadRow):
    """A thread that a handler changes in memory, and then passes to `save`."""

    def __post_init__(self) -> None:
        # `save` compares with these to keep the projects' counts and the search index up to date.
        self.counted_in, self.indexed = self.open_in, self.heading

    @property
    def heading(self) -> str:
        return f"{self.title or ''} {self.status or ''}"

    @property
    def open_in(self) -> str | None:
        return None if self.closed else self.project

    @property
    def closed(self) -> bool:
        return self.state in states.CLOSED

    def move(self, move: states.Move) -> None:
        state = states.after(
            self.state, move, needs=self.open_needs > 0, filed=self.filed, run=bool(self.run)
        )
        if state is None:
            raise Refusal(
                f"#{self.id} is {self.state}, so nothing was done.\n"
                'Push a follow-up with `cruxd push "…"`, or pass --reopen.',
                "thread_closed",
            )
        self.state = state

    def refuse_if_closed(self) -> None:
        if self.closed:
            self.move("accept")

    def refuse_if_held(self, caller: Caller) -> None:
        """Only a human may move a change that is not ready."""
        if self.held and caller.kind != "human":
            raise Refusal(
                f"{self.change} (#{self.id}) is held, so nothing was done. It goes on once it has "
                "been marked ready.",
                "forbidden",
            )

    def refuse_worker_on_change(self, caller: Caller) -> None:
        """A worker that an agent starts on a change would go round its hold and its claim."""
        self.refuse_if_held(caller)
        if self.change and caller.kind != "human":
            raise Refusal(
                f"#{self.id} is the change {self.change}, so it takes a crew member and no worker."
                f"\nThe coordinator offers it, or run `cruxd swarm assign AGENT {self.change}`.",
                "forbidden",
            )

    def human_spoke(self) -> None:
        self.unasked = self.spawns = 0

    def summary(self) -> ThreadSummary:
        return ThreadSummary(
            id=self.id, project=self.project, state=self.state, title=self.title, status=self.status
        )


async def load(tx: Tx, item: int, caller: Caller | None = None) -> Thread:
    """Loads a thread. If a caller is given, a thread outside its token's reach is refused."""
    if caller and caller.role not in LEADS and item != caller.item:
        own = f"its own thread, #{caller.item}" if caller.item else "no thread"
        raise Refusal(f"This run's token is good for {own}, and not for #{item}.", "forbidden")
    row = await tx.first(GET_THREAD, id=item)
    if not row:
        raise Refusal(f"There is no thread #{item}. `cruxd list` shows the open ones.", "not_found")
    if caller and caller.role == "lead" and row.project != caller.project:
        raise Refusal(
            f"#{item} belongs to {row.project}, and you lead {caller.project}.", "forbidden"
        )
    return Thread(**vars(row))


async def open_run(tx: Tx, thread: Thread) -> Run | None:
    return await tx.one(GET_RUN, id=thread.run) if thread.run else None


async def save(tx: Tx, thread: Thread) -> None:
    await tx.run(SAVE_THREAD, **vars(thread))
    if thread.open_in != thread.counted_in:
        for project, more in ((thread.counted_in, -1), (thread.open_in, 1)):
            if project:
                await tx.run(COUNT_OPEN, slug=project, more=more)
    if thread.heading != thread.indexed:
        await search.index_heading(tx, thread.id, thread.indexed, thread.heading)
    thread.counted_in, thread.indexed = thread.open_in, thread.heading


async def create(
    tx: Tx, project: str, text: str, actor: str, *, title: str | None = None, filed: bool = False
) -> Thread:
    await tx.run(COUNT_OPEN, slug=project, more=1)
    state = "acknowledged" if filed else "idle"
    line = one_line(text, 200)
    row = await tx.add_thread(
        ADD_THREAD, project=project, state=state, title=title, line=line, filed=filed, text=text
    )
    thread = Thread(**vars(row))
    await search.index_heading(tx, thread.id, "", thread.heading)
    await post(tx, thread, "pushed", actor, text, topic="items")
    return thread


async def create_for(
    tx: Tx, caller: Caller, project: str, text: str, *, title: str | None
) -> Thread:
    """Creates a thread that a caller asked for, within the bound on threads that agents open."""
    bound = thread_limits.human_spoke if caller.kind == "human" else thread_limits.count
    if caller.kind != "schedule":  # Its clock bounds it, and it must go on for many nights.
        await bound(tx, project)
    return await create(tx, project, text, caller.name, title=title, filed=caller.kind == "lead")


async def reopen(tx: Tx, thread: Thread, actor: str) -> None:
    if thread.closed:
        thread.move("reopen")
        thread.status = None
        await set_live(tx, thread)
        await tx.run(WATCH_BRANCH, item=thread.id, watched=True)
        await post(tx, thread, "reopened", actor, "reopened", topic="items")


async def set_live(tx: Tx, thread: Thread) -> None:
    """Tells the coordinator whether a change is open, after its thread has closed or reopened."""
    if thread.change:
        await tx.run(SET_LIVE, item=thread.id, live=not thread.closed)
        tx.ring("coordinator")


async def post(
    tx: Tx,
    on: Thread | str,
    type: str,
    actor: str,
    text: str,
    *,
    topic: str = "activities",
    run: str | None = None,
    recipient: str | None = None,
) -> int:
    """Records an event on a thread, or on a project given by its slug."""
    project, item = (on, None) if isinstance(on, str) else (on.project, on.id)
    event = await tx.one(
        ADD_EVENT,
        project=project,
        item=item,
        topic=topic,
        type=type,
        actor=actor,
        recipient=recipient,
        run=run,
        text=text,
    )
    if item:
        await search.index_post(tx, item, text)
    tx.ring("events")
    tx.ring(f"events:{project}")
    return event


async def alert(tx: Tx, about: Thread | str, line: str) -> None:
    """Queues a notification in the transaction of its cause. It holds one line, never a report."""
    title, item = (
        (about, None)
        if isinstance(about, str)
        else (f"#{about.id} {about.title or about.line}", about.id)
    )
    await tx.run(ADD_NOTIFICATION, item=item, title=one_line(title, 80), body=one_line(line, 240))
    tx.ring("pushes")


async def raise_need(
    tx: Tx,
    thread: Thread,
    kind: NeedKind,
    question: str,
    actor: str,
    run: str | None = None,
    *,
    topic: str = "activities",
) -> int:
    """Blocks the thread, alerts the owner and returns the need's id. Save the thread afterwards."""
    thread.move("need")
    thread.open_needs += 1
    need = await tx.one(
        ADD_NEED, item=thread.id, kind=kind, actor=actor, run=run, question=question
    )
    await post(
        tx, thread, "need", actor, f"**Needs you ({kind}):** {question}", topic=topic, run=run
    )
    await alert(tx, thread, f"needs you ({kind}): {question}")
    return need
