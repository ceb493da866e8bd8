"""What hosts call: taking work, and reporting on it.

The server never calls a host. Each host keeps one long poll open, in which it says what it offers
and which runs and errands it holds. The server compares that with its own record, and replies with
the difference: runs to start, runs to stop, errands to do, and runs that the host seems to have
lost. If there is no difference, the poll waits until there is one.

A reply can be lost after the server has committed it. The server then believes that the host has
a run that the host never saw. The next poll shows this: the run is still `starting`, and the host
does not list it. The server takes such a run back, and queues it again. It never takes back a run
that the host has reported as started. That one is returned as `missing`, for the host to end.

Taking back is only safe if the host's list is current. Suppose that a poll is delayed in the
network, and the host gives up on it, polls again, and is handed a run. When the old poll arrives,
its list lacks that run. Believing it would queue the run again, and so start it twice.

Turns prevent that. The server keeps a number for each host, and adds one to it in each transaction
that hands out a run or takes one back. Every reply carries the number, and the host repeats it in
its next poll, by which time it holds all that the reply gave it. So a poll with the current number
was written after the latest hand-out was dealt with, and its list can be believed. A poll with any
other number changes nothing, and is only told the current one. This is also how a host catches up
after a lost reply or a restart:

    host                              server
    poll(turn 4, holds nothing)  ->   hands out run A; the turn is now 5
                                 x    the reply is lost
    poll(turn 4, holds nothing)  ->   the turn is stale, so it only replies "5"
    poll(turn 5, holds nothing)  ->   takes A back, and hands it out again; the turn is now 6
"""

from cruxd.protocol.hosts.polling import Deliver, Held, Started, TakeWork, Work
from cruxd.protocol.hosts.routes import Received
from cruxd.server.branches import late_facts
from cruxd.server.hosts import errands, hosts, start_gate
from cruxd.server.hosts.hosts import Host
from cruxd.server.hosts.queries import ADD_OFFER, HOST_SEEN, WITHDRAW_OFFERS
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.messages import inbox
from cruxd.server.runs import dispatch, endings, queue
from cruxd.server.runs.queries import GET_RUN, HELD_RUNS, LET_GO_OF_RUN, RUN_STARTED, TAKE_BACK_RUN
from cruxd.server.runs.rows import HeldRun
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import ADD_PROJECT
from cruxd.system.errors import Refusal


async def take_work(tx: Tx, caller: Caller, op: TakeWork) -> Work | Pending[Work]:
    tx.watch(f"host:{op.host}")
    host = await hosts.load(tx, op.host)
    if host and host.turn != op.turn:
        return Work(turn=host.turn)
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
        errands=tuple(e for e in await errands.waiting_for(tx, host.id) if e.id not in holding),
        mail=await inbox.mail_for(tx, host.id, holding) if held else (),
    )
    return Pending(work, recheck) if work == Work(turn=op.turn) else work


def _held(run: HeldRun) -> Held:
    return Held(
        run=run.id,
        item=run.item,
        cancel=run.cancel,
        project=run.project,
        started=run.pid is not None,
        session_id=run.session_id,
    )


async def _register(tx: Tx, op: TakeWork, known: Host | None) -> Host:
    offer = op.offer
    if not known or known.offer != offer:
        tx.ring("hosts")
        await tx.run(WITHDRAW_OFFERS, host=op.host)
        for project, checkout in offer.projects.items():
            await tx.run(ADD_PROJECT, slug=project)
            plain = project in offer.plain
            await tx.run(ADD_OFFER, host=op.host, project=project, checkout=checkout, plain=plain)
    row = await tx.one(HOST_SEEN, id=op.host, name=offer.name, offer=offer.model_dump_json())
    return Host.of(row, tx.now)


async def _take_back(tx: Tx, host: Host, held: HeldRun) -> None:
    """The host does not hold this run, and never said that it had started."""
    run = await tx.first(TAKE_BACK_RUN, id=held.id)
    if not run:  # It was abandoned, so it has ended already.
        return await tx.run(LET_GO_OF_RUN, id=held.id, **endings.costs(None))
    host.gate = start_gate.withdrawn(host.gate, run.id)
    if run.cancel:
        return await endings.end_cancelled(tx, run, run.cancel)
    return queue.announce(tx, run)


async def started(tx: Tx, caller: Caller, op: Started) -> Received:
    run = await tx.first(RUN_STARTED, id=op.run, pid=op.pid, session_id=op.session_id)
    if run and run.item:
        thread = await threads.load(tx, run.item)
        endings.keep_worktree(thread, run, op.workdir, op.branch, op.base)
        if thread.status == queue.QUEUED:
            thread.status = queue.RUNNING
        await threads.save(tx, thread)
        tx.ring("runs")
        if thread.unheard:
            tx.ring(f"host:{run.host}")
    return {}


async def deliver(tx: Tx, caller: Caller, op: Deliver) -> Received:
    run = await tx.first(GET_RUN, id=op.run)
    if not run:
        raise Refusal(f"This server knows no run {op.run}.", "not_found")
    if run.state != "ended":
        await endings.end(tx, run, op.outcome)
    elif run.held:
        await endings.add_late_note(tx, run, op.outcome)
    else:
        await late_facts.add(tx, run, op.outcome)
    return {}


HANDLERS: list[Handler] = [take_work, started, deliver]
