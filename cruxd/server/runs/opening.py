"""Opens the run that a caller asks for: on the queue, or under a supervisor of its own."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from cruxd.protocol.hosts.polling import Supervise, Supervised
from cruxd.protocol.runs.operations import Spawn, Start
from cruxd.protocol.runs.routes import Queued
from cruxd.server.hosts import cli_gate, hosts, start_gate
from cruxd.server.hosts.queries import HOST_SEEN
from cruxd.server.hub import Caller, Handler
from cruxd.server.messages import attachments, recap
from cruxd.server.runs import dependants, dispatch, queue, unasked
from cruxd.server.runs.queries import (
    GET_RUN,
    LAST_CONVERSATION,
    RUN_IN_CHECKOUT,
    WAITING_RUNS,
)
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.takeovers.queries import TAKEOVER_ERRAND
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal


async def _thread_for(tx: Tx, caller: Caller, op: Start) -> Thread:
    project = caller.project or op.project
    if op.item is not None and op.new is None:
        return await threads.load(tx, op.item, caller)
    if op.item is None and op.new and project:
        return await threads.create_for(tx, caller, project, op.new, title=op.title)
    raise Refusal("Give either `item`, or `new` with its `project`.", "invalid")


async def _open(
    tx: Tx,
    caller: Caller,
    op: Start,
    thread: Thread,
    *,
    after: Sequence[int] = (),
    at: float | None = None,
    foreground: str | None = None,
) -> Run:
    actor = caller.name
    thread.refuse_worker_on_change(caller)
    if op.reopen:
        await threads.reopen(tx, thread, actor)
    thread.move("accept")
    if thread.run:
        raise Refusal(
            f"#{thread.id} already has an open run, {thread.run}.\n"
            f"`cruxd wait {thread.id}` follows it, and `cruxd cancel {thread.id}` ends it.",
            "run_open",
        )
    unasked.count_request(thread, caller)
    last, task = None, op.brief or thread.text
    if op.resume:
        last = await tx.first(LAST_CONVERSATION, item=thread.id, project=thread.project)
        if not last:
            raise Refusal(f"#{thread.id} has no conversation to resume. Leave out --resume.")
        if op.options.cli not in (None, last.cli):
            raise Refusal(
                f"The conversation on #{thread.id} is with {last.cli}, and stays with it.\n"
                f"Leave out --resume to hand the thread to {op.options.cli}."
            )
        task = op.brief or f"Go on from where you were with this:\n\n{thread.text}"
    elif op.item and op.options.cli and not op.options.attempt:
        before = await tx.first(LAST_CONVERSATION, item=thread.id, project=thread.project)
        if before and before.cli != op.options.cli:  # Another agent is taking the thread over.
            task = "\n\n".join(filter(None, (await recap.brief(tx, thread), op.brief)))
    run = await queue.enqueue(
        tx,
        thread,
        task,
        op.options,
        unattended=caller.kind != "human",
        in_place=op.in_place,
        resume=last,
        after=after,
        sequel=queue.Sequel(pause=max(at - tx.now, 0) if at else 0),
        foreground=foreground,
    )
    thread.title, thread.status = op.title or thread.title, op.status or thread.status
    await threads.save(tx, thread)
    text = op.brief or ("resuming" if last else "spawned a worker")
    event = await threads.post(tx, thread, "spawned", actor, text, run=run.id)
    await attachments.attach(tx, thread.id, event, op.attach)
    return run


async def spawn(tx: Tx, caller: Caller, op: Spawn) -> Queued:
    thread = await _thread_for(tx, caller, op)
    if op.waits_for and (op.item is not None or thread.id in op.waits_for):
        await _refuse_cycle(tx, thread.id, op.waits_for)
    run = await _open(tx, caller, op, thread, after=op.waits_for, at=op.at)
    for item in op.waits_for:  # Those threads may have reported already.
        before = await threads.load(tx, item, caller)
        if before.closed and not (before.run or await dependants.result_of(tx, before)):
            raise Refusal(
                f"#{item} is {before.state}, so it will not report, and nothing was queued.\n"
                f"Leave out --after {item}, or first run `cruxd spawn {item} --reopen`."
            )
        await dependants.release(tx, before)
    return {"item": thread.id, "run": run.id, "project": thread.project}


async def _refuse_cycle(tx: Tx, item: int, after: Sequence[int]) -> None:
    waits = {run.item: run.after_all for run in await tx.all(WAITING_RUNS)}
    try:  # `item` goes in first, so that the cycle is named from it, and last, so that it counts.
        TopologicalSorter({item: after} | waits | {item: after}).prepare()
    except CycleError as error:
        cycle = " after ".join(f"#{link}" for link in reversed(error.args[1]))
        raise Refusal(f"That would be a cycle, in which nothing could start: {cycle}.") from None


async def supervise(tx: Tx, caller: Caller, op: Supervise) -> Supervised:
    """Replies with the assignment, or with the thread's open run, for the caller to follow."""
    run = await tx.first(GET_RUN, id=op.run)  # It exists already if this request is a repeat.
    if not run:
        thread = await _thread_for(tx, caller, op)
        if thread.run and not thread.closed:
            return Supervised(item=thread.id, run=thread.run)
        if await tx.first(TAKEOVER_ERRAND, item=thread.id):
            raise Refusal(f"#{thread.id} has been taken over. Leave that session first.")
        run = await _open(tx, caller, op, thread, foreground=op.run)
    if run.item is None:
        raise Refusal(f"The run {run.id} has no thread, so it cannot be supervised.", "invalid")
    if run.state == "ended" or not run.foreground:
        return Supervised(item=run.item, run=run.id)
    if run.pinned not in (None, op.host):
        raise Refusal(
            f"The worktree or conversation of #{run.item} is on another host.\n"
            f"`cruxd spawn {run.item}` runs it there."
        )
    checkout = (run.checkout or op.checkout) if run.in_place else None
    user = await tx.first(RUN_IN_CHECKOUT, host=op.host, checkout=checkout) if checkout else None
    if user and user.item != run.item:
        raise Refusal(
            f"The worker of #{user.item} is using {checkout}, and two runs never share a "
            "checkout.\nWait for it or, in a git repo, pass --worktree."
        )
    seen = await tx.one(HOST_SEEN, id=op.host, name=op.host_name, offer=None)
    cli = run.cli or op.project_cli
    assignment = await dispatch.hand_out(tx, run, op.host, checkout, cli)
    tx.ring(f"host:{op.host}")  # Its daemon must learn of the run, to adopt it if need be.
    host = hosts.Host.of(seen, tx.now)
    hold = None
    if host.offer and (host.gate.paused or host.gate.drained):
        hold = start_gate.hold(host.gate, host.offer.limits, tx.now)
    elif host.offer:
        hold = cli_gate.hold(host.gate.of(cli), cli, host.offer.limits, tx.now)
    warning = f"The start gate is closed: {hold.why}." if hold else None
    return Supervised(item=run.item, run=run.id, assignment=assignment, warning=warning)


HANDLERS: list[Handler] = [spawn, supervise]
