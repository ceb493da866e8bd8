"""The thread verbs."""

from dataclasses import replace
from typing import Never, get_args

from cruxd.contract.outcome import Cancel, Ending
from cruxd.protocol.base import LEADS
from cruxd.protocol.changes.operations import Complete
from cruxd.protocol.threads.operations import (
    Accept,
    Activity,
    Done,
    List,
    MoveThread,
    NewThread,
    Show,
)
from cruxd.protocol.threads.routes import (
    ListedThread,
    Posted,
    State,
    ThreadClosed,
    ThreadPage,
    ThreadSummary,
)
from cruxd.server.changes import handlers as change_handlers
from cruxd.server.checks import records
from cruxd.server.checks.queries import FORGET_CHECKS
from cruxd.server.forges import pulls
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.messages import attachments, inbox
from cruxd.server.messages.inbox import Sender
from cruxd.server.runs import endings
from cruxd.server.runs.queries import LAST_CONVERSATION, MODEL_CLUES
from cruxd.server.siblings import records as siblings
from cruxd.server.store import Tx
from cruxd.server.threads import search, thread_limits, threads
from cruxd.server.threads.closing import close
from cruxd.server.threads.hearing import hear
from cruxd.server.threads.queries import (
    ADD_PROJECT,
    EVENTS_OF_THREAD,
    LIST_THREADS,
    NEEDS_OF,
    PROJECT_SLUGS,
)
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal

# Only cruxd posts these types. A caller's post with one of them could pass for a run's ending.
_RESERVED = {
    *get_args(Ending),
    *("pushed", "accepted", "spawned", "silent", "need", "answer", "message", "takeover"),
    *("routed", "reopened", "done", "dropped", "merged", "evidence", "claim", "pull_request"),
}


async def new_thread(tx: Tx, caller: Caller, op: NewThread) -> ThreadSummary:
    thread = await threads.create_for(tx, caller, op.project, op.text, title=op.title)
    return thread.summary()


async def list_threads(tx: Tx, caller: Caller, op: List) -> list[ListedThread] | Pending[Never]:
    async def matching(words: str | None, number: int | None) -> list[ListedThread]:
        rows = await tx.all(
            LIST_THREADS,
            project=caller.project or op.project,
            state=op.state if op.state in get_args(State) else None,
            only_open=op.state == "open",
            died=op.state == "died",
            **await search.filters(tx, words),
            number=number,
            before=op.before,
            limit=op.limit + 1,  # One of them may be the thread that the search names.
        )
        checks = await records.of_many(tx, (row["id"] for row in rows if row["branch"]))
        return [{**row, "checks": checks.get(row["id"])} for row in rows]

    if op.search and not await search.is_whole(tx):
        busy = "The posts from before the upgrade are still being indexed. Search again shortly."
        return Pending(Refusal(busy), patience=20)
    number = search.number_in(op.search)
    # The thread with that number leads the first page, and the threads that mention it follow.
    named = await matching(None, number) if number and not op.before else []
    if number and op.search and op.search.startswith("#"):
        return named
    others = [row for row in await matching(op.search, None) if row["id"] != number]
    return [*named, *others][: op.limit]


async def show(tx: Tx, caller: Caller, op: Show) -> ThreadPage:
    thread = await threads.load(tx, op.item, caller)
    latest = await tx.all(EVENTS_OF_THREAD, item=op.item, before=op.before, limit=op.limit + 1)
    needs = await tx.all(NEEDS_OF, item=op.item)
    clues = await tx.first(MODEL_CLUES, item=op.item)
    return {
        **thread.summary(),
        **await pulls.of_thread(tx, thread),
        "text": thread.text,
        "change": thread.change,
        "held": thread.held,
        "run": thread.run,
        "model": clues.model if clues else None,
        "workdir": thread.workdir,
        "branch": thread.branch,
        "created_at": thread.created_at,
        "updated_at": thread.updated_at,
        "checks": await records.of(tx, op.item) if thread.branch else None,
        "siblings": await siblings.of(tx, op.item),
        "needs": [need.as_question() for need in needs],
        "activities": await attachments.added_to(tx, op.item, latest[: op.limit][::-1]),
        "older": len(latest) > op.limit,
    }


async def accept(tx: Tx, caller: Caller, op: Accept) -> ThreadSummary:
    thread = await threads.load(tx, op.item, caller)
    if op.reopen:
        await threads.reopen(tx, thread, caller.name)
    thread.move("accept")
    thread.title, thread.status = op.title or thread.title, op.status or "accepted"
    await hear(tx, thread, caller)
    await threads.save(tx, thread)
    await threads.post(tx, thread, "accepted", caller.name, thread.status)
    return thread.summary()


async def activity(tx: Tx, caller: Caller, op: Activity) -> Posted:
    if op.type.lower() in _RESERVED:
        raise Refusal(f"Only cruxd posts activities of type {op.type}. Use --type note.", "invalid")
    item = caller.item if op.item is None else op.item
    on: Thread | str
    if item is not None:
        on = await threads.load(tx, item, caller)
        if op.status and (caller.role in LEADS or not on.closed):
            on.status = op.status
        await hear(tx, on, caller)
        await threads.save(tx, on)
    elif (project := caller.project or op.project) and not op.status:
        on = project
        await tx.run(ADD_PROJECT, slug=project)
    else:
        raise Refusal(
            "Name a thread with --item, or, if there is no status line, a project.", "invalid"
        )
    event = await threads.post(tx, on, op.type, caller.name, op.text, run=caller.run)
    if caller.kind == "human" and isinstance(on, Thread):
        await inbox.add(tx, on, event, Sender.of(caller), "no", None)
    return {"id": event, "item": item, "project": on if isinstance(on, str) else on.project}


async def move_thread(tx: Tx, caller: Caller, op: MoveThread) -> ThreadSummary:
    thread = await threads.load(tx, op.item, caller)
    slugs = await tx.all(PROJECT_SLUGS)
    if op.project not in slugs:
        raise Refusal(
            f"There is no project {op.project}. There are: {', '.join(slugs)}.", "not_found"
        )
    if op.project == thread.project:
        return thread.summary()
    if thread.change:
        raise Refusal(
            f"#{op.item} is a change, with the gates of {thread.project}, so it cannot move.\n"
            f"Drop it, and run `cruxd change add --project {op.project}`."
        )
    if caller.kind != "human":
        await thread_limits.count(tx, op.project)
    run = await threads.open_run(tx, thread)
    if run and run.state == "queued":  # The run would start in the wrong repo.
        await endings.stop(tx, run, Cancel(actor=caller.name, note=f"moved to {op.project}"))
        thread = await threads.load(tx, op.item)
    text = f"moved from {thread.project} to {op.project}: {op.note}"
    if thread.branch:  # The branch is in the old project's repo.
        text += f"\n\nIts work so far stays on the branch {thread.branch}, in {thread.workdir}."
        thread.host = thread.workdir = thread.branch = thread.base = thread.merged = None
        await tx.run(FORGET_CHECKS, item=thread.id)
    thread.project, thread.filed = op.project, thread.filed or caller.kind == "lead"
    last = await tx.first(LAST_CONVERSATION, item=thread.id, project=op.project)
    if last and last.outcome and (left := last.outcome).worktree:
        # The thread has been in this project before, so it takes its old worktree back.
        endings.keep_worktree(thread, last, left.workdir, left.branch, left.base)
    thread.move("route")
    if not (thread.closed or thread.run):
        thread.status = f"routed to {op.project}"
    await hear(tx, thread, caller)
    await threads.save(tx, thread)
    await threads.post(tx, thread, "routed", caller.name, text, topic="items")
    return thread.summary()


async def done(tx: Tx, caller: Caller, op: Done) -> ThreadClosed | Pending[ThreadClosed]:
    thread = await threads.load(tx, op.item, caller)
    if thread.change and not op.drop and thread.state != "done":
        same = Complete(slug=thread.change, note=op.note, status=op.status, actor=op.actor)
        reply = await change_handlers.complete(tx, caller, same)
        if isinstance(reply, Pending):
            return replace(reply, then=same, patience=same.wait)
        return reply
    await close(tx, thread, caller.name, note=op.note, status=op.status, drop=op.drop)
    return {**thread.summary(), "run": thread.run, "slug": thread.change}


HANDLERS: list[Handler] = [new_thread, list_threads, show, accept, activity, move_thread, done]
