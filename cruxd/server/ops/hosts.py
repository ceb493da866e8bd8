"""What hosts call: taking work, and reporting on it."""

import json

from cruxd.contract.outcome import Cancel
from cruxd.protocol.hosts import Deliver, Errand, Held, Reply, Started, TakeWork, Work
from cruxd.server import dispatch, endings, gate, hosts, queue, threads
from cruxd.server.hosts import Host
from cruxd.server.hub import Caller, Pending, handles
from cruxd.server.store import Row, Tx
from cruxd.system.errors import Refusal


@handles
async def take_work(tx: Tx, caller: Caller, op: TakeWork) -> Row | Pending:
    tx.watch(f"host:{op.host}")
    host = await hosts.load(tx, op.host)
    # A delayed poll lists what its host held back then. Believing it would queue again a run
    # that has since started, so every hand-out moves the turn on and makes earlier polls void.
    if host and host.turn != op.turn:
        return Work(turn=host.turn).model_dump(mode="json")
    if not host or host.offer != op.offer or not 0 <= host.silent_for < 15:
        host = await _register(tx, op, host)

    held = await tx.all("runs.held", host=host.id)
    holding = set(op.holding)
    unheld = [run for run in held if run["id"] not in holding and run["state"] != "running"]
    for run in unheld:
        await _take_back(tx, host, run)
    held = [run for run in held if run not in unheld]

    busy = sum(run["kind"] != "lead" for run in held)
    start, recheck = await dispatch.fill(tx, host, op.offer, busy)
    if start or unheld:
        host.turn += 1
        await hosts.save(tx, host)
    work = Work(
        turn=host.turn,
        start=tuple(start),
        stop=tuple(_held(run) for run in held if run["cancel"] and run["id"] not in op.stopping),
        missing=tuple(_held(run) for run in held if run["id"] not in holding),
        errands=tuple(
            Errand(id=row["id"], task=row["task"], details=json.loads(row["details"]))
            for row in await tx.all("errands.of_host", host=host.id)
            if row["id"] not in holding
        ),
    )
    reply = work.model_dump(mode="json")
    return Pending(reply, recheck) if work == Work(turn=op.turn) else reply


def _held(run: Row) -> Held:
    cancel = Cancel.model_validate_json(run["cancel"]) if run["cancel"] else None
    return Held(run=run["id"], item=run["item"], cancel=cancel)


async def _register(tx: Tx, op: TakeWork, known: Host | None) -> Host:
    offer = op.offer
    if not known or known.offer != offer:
        tx.ring("hosts")
        await tx.run("hosts.withdraw_offers", host=op.host)
        for project, checkout in offer.projects.items():
            await tx.run("threads.add_project", slug=project)
            await tx.run("hosts.offer", host=op.host, project=project, checkout=checkout)
    row = await tx.one("hosts.seen", id=op.host, name=offer.name, offer=offer.model_dump_json())
    return Host.of(row, tx.now)


async def _take_back(tx: Tx, host: Host, held: Row) -> None:
    """The host does not hold this run, and never said that it had started."""
    run = await tx.first("runs.take_back", id=held["id"])
    if not run:  # it was abandoned
        return await tx.run("runs.let_go", id=held["id"], cost_usd=None)
    host.gate = gate.withdrawn(host.gate, run["id"])
    if run["cancel"]:
        return await endings.stop(tx, run, Cancel.model_validate_json(run["cancel"]))
    return queue.announce(tx, run)


@handles
async def started(tx: Tx, caller: Caller, op: Started) -> Row:
    run = await tx.first("runs.started", id=op.run, pid=op.pid, session_id=op.session_id)
    if run and run["item"]:
        thread = await threads.load(tx, run["item"])
        endings.keep_worktree(thread, run, op.workdir, op.branch, op.base)
        if thread.status == queue.QUEUED:
            thread.status = queue.RUNNING
        await threads.save(tx, thread)
        tx.ring("runs")
    return {}


@handles
async def deliver(tx: Tx, caller: Caller, op: Deliver) -> Row:
    run = await tx.first("runs.get", id=op.run)
    if not run:
        raise Refusal(f"This server knows no run {op.run}.", 404)
    if run["state"] != "ended":
        await endings.end(tx, run, op.outcome)
    elif run["held"]:
        await endings.add_late_note(tx, run, op.outcome)
    return {}


@handles
async def reply(tx: Tx, caller: Caller, op: Reply) -> Row:
    await hosts.take_reply(tx, op)
    return {}
