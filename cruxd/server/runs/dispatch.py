"""Hands queued runs to hosts."""

import json

from cruxd.contract.access import EDITORS
from cruxd.protocol.hosts.polling import Assignment, Offer
from cruxd.server.hosts import cli_gate, hosts, probes, start_gate
from cruxd.server.hosts.cli_gate import Hold
from cruxd.server.hosts.hosts import Host
from cruxd.server.hub import fingerprint, new_token
from cruxd.server.messages import attachments, inbox, recap
from cruxd.server.runs import routing, unasked
from cruxd.server.runs.queries import GET_RUN, HAND_OUT_RUN, NEXT_PAUSE_ENDS, NEXT_RUN, UP_FOR_GRABS
from cruxd.server.runs.rows import Run
from cruxd.server.sandbox.queries import allowance_of
from cruxd.server.store import Tx
from cruxd.server.threads import threads

_BATCH = 16


async def fill(
    tx: Tx, host: Host, offer: Offer, busy: int
) -> tuple[list[Assignment], float | None]:
    """What the host may start now, and the seconds until time alone would allow more."""
    limits = offer.limits
    handed: list[Assignment] = []
    capped = False
    closed: dict[str, float | None] = {}  # The lanes that no open CLI serves, each with its wait.
    while len(handed) < _BATCH and not offer.trouble:
        if hold := start_gate.hold(host.gate, limits, tx.now):
            return handed, hold.seconds
        full = 0 < limits.max_workers <= busy  # a lead never waits behind its own workers
        for project in offer.projects:
            tx.line_up(f"turns:{project}")
            if not full:
                tx.line_up(f"queue:{project}")
        lanes = json.dumps(closed) if closed else None
        head = await tx.first(NEXT_RUN, host=host.id, leads_only=full, capped=capped, lanes=lanes)
        if not head:
            # If this transaction emptied the queue, a rollback would fill it again unnoticed.
            if not handed:
                await _dismiss_lines(tx, host)
            due = await tx.first(NEXT_PAUSE_ENDS)
            return handed, min(filter(None, [due and due - tx.now, *closed.values()]), default=None)
        if head.unattended and await hosts.over_cap(tx, offer):
            capped = True
            await _announce_cap(tx, host, limits.unattended_usd_per_day)
            continue
        if isinstance(cli := routing.choose(head, host, offer, tx.now), Hold):
            closed[routing.lane(head)] = cli.seconds
            continue
        run = await probes.ahead_of(tx, host, head, cli)
        if (meant_for := routing.candidates(run, offer)[0]) != cli:
            held = cli_gate.hold(host.gate.of(meant_for), meant_for, limits, tx.now)
            run = await routing.hand_over(tx, run, meant_for, cli, held and held.reason)
        checkout = head.would_use if routing.needs_checkout(run, offer) else None
        handed.append(await hand_out(tx, run, host.id, checkout, cli))
        host.gate = start_gate.started(host.gate, limits, run.id, cli, tx.now)
        if run.id == head.id:  # A probe runs no `setup`, so it proves nothing about its project.
            host.gate = start_gate.tried(host.gate, run.project, run.id, tx.now)
        busy += run.kind != "lead"
    return handed, None


async def _dismiss_lines(tx: Tx, host: Host) -> None:
    """Lets other hosts sleep on, if they wait for a queue that this host has found empty."""
    for backlog in await tx.all(UP_FOR_GRABS, host=host.id):
        if not backlog.turns:
            tx.dismiss(f"turns:{backlog.project}")
        if not backlog.queue:
            tx.dismiss(f"queue:{backlog.project}")


async def _announce_cap(tx: Tx, host: Host, cap: float) -> None:
    today = hosts.midnight(tx.now)
    if all(other.gate.capped_on != today for other in (await hosts.everyone(tx)).values()):
        line = f"Runs that no human asked for have spent ${cap:g} today, and wait for tomorrow."
        await threads.alert(tx, "Daily cap reached", line)
        host.gate = host.gate.changed(capped_on=today)
        await hosts.save(tx, host)


async def hand_out(tx: Tx, run: Run, host: str, checkout: str | None, cli: str) -> Assignment:
    before = await tx.one(GET_RUN, id=run.resume_run) if run.resume_run else None
    if before and before.cli and before.cli != cli:
        run, before = await routing.hand_over(tx, run, before.cli, cli, None), None
    session, spent = (before.session_id, before.total_cost_usd) if before else (None, None)
    thread = await threads.load(tx, run.item) if run.item else None
    options = run.options
    if run.origin and (left := await unasked.budget_left(tx, run)) is not None:
        # A late note can add to the cost after this run was queued, and zero would mean no limit.
        options = options.model_copy(update={"budget_usd": max(left, 0.000001)})
    may_have_expired = (
        before and before.outcome and before.outcome.transcript and not run.foreground
    )
    token = new_token()
    await tx.run(
        HAND_OUT_RUN,
        id=run.id,
        state="running" if run.foreground else "starting",
        host=host,
        checkout=checkout,
        cli=cli,
        token_hash=fingerprint(token),
        session_id=session,
        spent=spent,
    )
    return Assignment(
        run=run.id,
        kind=run.kind,
        item=run.item,
        project=run.project,
        brief=run.brief,
        token=token,
        options=options,
        cli=cli,
        in_place=run.in_place,
        has_worktree=bool(thread and thread.branch),
        resume=session,
        resume_run=run.resume_run,
        spent=spent or 0,
        afresh=await recap.brief(tx, thread) if thread and may_have_expired else None,
        allowance=await allowance_of(tx, thread.id) if thread else None,
        letters=await inbox.for_brief(tx, run) if thread and thread.unheard else (),
        files=await attachments.enclosures(tx, thread.id) if thread and run.kind in EDITORS else (),
    )
