"""Queues the runs that no human asked for, and keeps them from going on for ever.

Resumes, fix rounds, reviews and answers to a forge all come through `queue_run`. They count as
unattended spend, and share the budget of the run that began them. One counter on the thread covers
them all, together with the runs that agents ask for. Only a human's word resets it.
"""

from cruxd.contract.brief import extended
from cruxd.contract.outcome import Kind
from cruxd.protocol.runs.operations import Options
from cruxd.server.hub import Caller
from cruxd.server.runs import queue
from cruxd.server.runs.queries import LAST_WORKER, SPENT_SINCE
from cruxd.server.runs.queue import Sequel
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import NEEDS_OF
from cruxd.server.threads.threads import Thread
from cruxd.server.threads.topics import QUIET
from cruxd.system.errors import Refusal

MOST = 10
# An agent that starts a worker on every report is going round in circles, so it is stopped sooner.
MOST_BY_AGENTS = 3
_HELD = "cruxd has stopped starting runs on this thread"


async def queue_run(
    tx: Tx,
    thread: Thread,
    brief: str,
    *,
    why: str,
    kind: Kind = "worker",
    options: Options | None = None,
    pause: float = 0,
    resumes: int = 0,
    crashes: int = 0,
) -> Run | None:
    """Queues a run on an open thread that has none. The caller then saves the thread.

    A worker hears `brief` in the thread's last conversation. A run of another kind starts afresh.
    `why` goes on the thread, in words such as "fixing its failed tests".

    If the counter or the budget is used up, this raises a need instead, and returns None.
    """
    last = await tx.first(LAST_WORKER, item=thread.id)
    if reason := await obstacle(tx, thread):
        await _ask_owner(tx, thread, f"{_HELD}: {reason}. Next would be {why}. Go on?", last)
        return None
    thread.unasked += 1
    sequel = Sequel((last.origin or last.id) if last else None, pause, resumes, crashes)
    if kind == "worker" and last:
        before = last
        if not (resumes or crashes):  # A task that crashed goes on itself, even if it never began.
            found, brief = await queue.where_to_go_on(tx, thread, brief)
            before = found or last
        before.options = _with_budget(options or before.options, last)
        run = await queue.go_on(tx, thread, before, brief, unattended=True, sequel=sequel)
    else:
        run = await queue.enqueue(
            tx,
            thread,
            extended(thread.text, brief) if kind == "worker" else brief,
            _with_budget(options or Options(), last),
            kind=kind,
            unattended=True,
            sequel=sequel,
        )
    topic = QUIET if kind == "review" else "activities"  # A lead hears only of what a review found.
    await threads.post(tx, thread, "spawned", "supervisor", why, topic=topic, run=run.id)
    return run


def _with_budget(options: Options, last: Run | None) -> Options:
    """Each run records the whole of the shared budget, and is handed what is left of it."""
    budget = last and last.options.budget_usd
    return options.model_copy(update={"budget_usd": budget}) if budget else options


async def obstacle(tx: Tx, thread: Thread, *, unrecorded_usd: float = 0) -> str | None:
    """Why no such run may be queued. `unrecorded_usd` is the cost of a run that is just ending."""
    if thread.unasked >= MOST:
        return f"{MOST} runs that nobody asked for have started since a human last spoke here"
    last = await tx.first(LAST_WORKER, item=thread.id)
    left = await budget_left(tx, last) if last else None
    if last and left is not None and round(left - unrecorded_usd, 6) <= 0:
        return f"its budget of ${last.options.budget_usd:g} is spent"
    return None


async def budget_left(tx: Tx, run: Run) -> float | None:
    """What is left of the budget that this run shares. None if it has no budget."""
    if run.options.budget_usd is None:
        return None
    spent = await tx.one(SPENT_SINCE, item=run.item, origin=run.origin or run.id)
    return round(run.options.budget_usd - spent, 6)


async def _ask_owner(tx: Tx, thread: Thread, question: str, last: Run | None) -> None:
    asked = await tx.all(NEEDS_OF, item=thread.id)
    if not any(need.question.startswith(_HELD) for need in asked):
        # The need is the last worker's, so that the answer resumes that worker's conversation.
        asker = last.id if last else None
        await threads.raise_need(tx, thread, "decide", question, "supervisor", asker)
        thread.status = "needs you: it has stopped going on by itself"


def count_request(thread: Thread, caller: Caller) -> None:
    """Counts a run that a caller asks for. An agent can be told no, so it gets a refusal."""
    if caller.kind == "human":
        return thread.human_spoke()
    if thread.spawns >= MOST_BY_AGENTS or thread.unasked >= MOST:
        started = (
            f"Agents have started {MOST_BY_AGENTS} runs"
            if thread.spawns >= MOST_BY_AGENTS
            else f"{MOST} runs have started"
        )
        raise Refusal(
            f"{started} on #{thread.id} since a human last spoke there.\n"
            f"Ask for a decision with `crux need --item {thread.id} --kind decide`.",
            "needs_human",
        )
    thread.spawns += 1
    thread.unasked += 1
    return None
