"""What hosts call: taking work, and reporting on it."""

import json
from typing import Any

from cruxd.protocol.hosts.polling import Deliver, Errand, Held, Reply, Started, TakeWork, Work
from cruxd.server.hosts import hosts, start_gate
from cruxd.server.hosts.hosts import Host
from cruxd.server.hosts.queries import ADD_OFFER, ERRANDS_OF_HOST, HOST_SEEN, WITHDRAW_OFFERS
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.runs import dispatch, endings, queue
from cruxd.server.runs.queries import GET_RUN, HELD_RUNS, LET_GO_OF_RUN, RUN_STARTED, TAKE_BACK_RUN
from cruxd.server.runs.rows import HeldRun
from cruxd.server.store import Row, Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import ADD_PROJECT
from cruxd.system.errors import Refusal


async def take_work(tx: Tx, caller: Caller, op: TakeWork) -> Row | Pending[Any]:
    tx.watch(f"host:{op.host}")
    host = await hosts.load(tx, op.host)
    # A delayed poll lists what its host held back then. Believing it would queue again a run
    # that has since started, so every hand-out moves the turn on and makes earlier polls void.
    if host and host.turn != op.turn:
        return Work(turn=host.turn).model_dump(mode="json")
    if not host or host.offer != op.offer or not 0 <= host.silent_for < 15:
        host = await _register(tx, op, host)

    held = await tx.all(HELD_RUNS, host=host.id)
    holding = set(op.holding)
    unheld = [run for run in held if run.id not in holding and run.state != "running"]
    for run in unheld:
        await _take_back(tx, host, run)
    held = [run for run in held if run not in unheld]

    busy = sum(run.kind != "lead" for run in held)
    start, recheck = await dispatch.fill(tx, host, op.offer, busy)
    if start or unheld:
        host.turn += 1
        await hosts.save(tx, host)
    work = Work(
        turn=host.turn,
        start=tuple(start),
        stop=tuple(_held(run) for run in held if run.cancel and run.id not in op.stopping),
        missing=tuple(_held(run) for run in held if run.id not in holding),
        errands=tuple(
            Errand(id=row["id"], task=row["task"], details=json.loads(row["details"]))
            for row in await tx.all(ERRANDS_OF_HOST, host=host.id)
            if row["id"] not in holding
        ),
    )
    reply = work.model_dump(mode="json")
    return Pending(reply, recheck) if work == Work(turn=op.turn) else reply


def _held(run: HeldRun) -> Held:
    return Held(run=run.id, item=run.item, cancel=run.cancel)


async def _register(tx: Tx, op: TakeWork, known: Host | None) -> Host:
    offer = op.offer
    if not known or known.offer != offer:
        tx.ring("hosts")
        await tx.run(WITHDRAW_OFFERS, host=op.host)
        for project, checkout in offer.projects.items():
            await tx.run(ADD_PROJECT, slug=project)
            await tx.run(ADD_OFFER, host=op.host, project=project, checkout=checkout)
    row = await tx.one(HOST_SEEN, id=op.host, name=offer.name, offer=offer.model_dump_json())
    return Host.of(row, tx.now)


async def _take_back(tx: Tx, host: Host, held: HeldRun) -> None:
    """The host does not hold this run, and never said that it had started."""
    run = await tx.first(TAKE_BACK_RUN, id=held.id)
    if not run:  # it was abandoned
        return await tx.run(LET_GO_OF_RUN, id=held.id, cost_usd=None)
    host.gate = start_gate.withdrawn(host.gate, run.id)
    if run.cancel:
        return await endings.stop(tx, run, run.cancel)
    return queue.announce(tx, run)


async def started(tx: Tx, caller: Caller, op: Started) -> Row:
    run = await tx.first(RUN_STARTED, id=op.run, pid=op.pid, session_id=op.session_id)
    if run and run.item:
        thread = await threads.load(tx, run.item)
        endings.keep_worktree(thread, run, op.workdir, op.branch, op.base)
        if thread.status == queue.QUEUED:
            thread.status = queue.RUNNING
        await threads.save(tx, thread)
        tx.ring("runs")
    return {}


async def deliver(tx: Tx, caller: Caller, op: Deliver) -> Row:
    run = await tx.first(GET_RUN, id=op.run)
    if not run:
        raise Refusal(f"This server knows no run {op.run}.", "not_found")
    if run.state != "ended":
        await endings.end(tx, run, op.outcome)
    elif run.held:
        await endings.add_late_note(tx, run, op.outcome)
    return {}


async def reply(tx: Tx, caller: Caller, op: Reply) -> Row:
    await hosts.take_reply(tx, op)
    return {}


HANDLERS: list[Handler] = [take_work, started, deliver, reply]
