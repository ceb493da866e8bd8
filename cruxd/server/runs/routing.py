"""Decides which agent CLIs may take a queued run, and hands a thread from one to another."""

from dataclasses import replace

from cruxd.protocol.hosts.polling import Offer
from cruxd.server.hosts import start_gate
from cruxd.server.hosts.cli_gate import Hold
from cruxd.server.hosts.hosts import Host
from cruxd.server.messages import recap
from cruxd.server.runs.queries import HAND_OVER_RUN
from cruxd.server.runs.rows import OpenRun, Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads

_TAKING_OVER = "You are taking this thread over from another agent, which was about to hear this:"


def candidates(run: Run | OpenRun, offer: Offer) -> list[str]:
    """The CLIs that may take the run on this host. The first is the one that it is meant for."""
    order = offer.order(run.project, run.kind)
    own = run.cli or order[0]
    return list(dict.fromkeys((own, *order))) if run.movable and order[1:] else [own]


def choose(run: Run | OpenRun, host: Host, offer: Offer, now: float) -> str | Hold:
    clis = candidates(run, offer)
    if clis[0] not in offer.clis:
        return Hold(f"the host {host.name} has no CLI named {clis[0]}; add [clis.{clis[0]}] there")
    if held := start_gate.project_hold(host.gate, run.project, offer.limits, now):
        return held
    return start_gate.choose(host.gate, clis, offer.limits, now)


def needs_checkout(run: Run | OpenRun, offer: Offer) -> bool:
    """Whether the run works in its project's own folder. `next_run` decides it the same way."""
    in_plain_folder = run.kind != "review" and run.project in offer.plain
    return run.kind != "lead" and (run.in_place or in_plain_folder)


def lane(run: Run) -> str:
    """Names the runs that `choose` treats alike. The query `next_run` spells it the same way."""
    return f"{run.project} {run.kind} {run.cli or ''}{'+' * run.movable}"


async def hand_over(tx: Tx, run: Run, meant_for: str, cli: str, why: str | None) -> Run:
    """Gives a run to another CLI, which can neither use its model nor go on with its session."""
    brief = run.brief
    if run.item:
        thread = await threads.load(tx, run.item)
        text = f"**Handed over from {meant_for} to {cli}**" + (f", as {why}." if why else ".")
        await threads.post(tx, thread, "note", "supervisor", text, run=run.id)
        if run.resume_run:
            brief = f"{await recap.brief(tx, thread)}\n\n{_TAKING_OVER}\n\n{brief}"
    options = run.options if run.options.cli else run.options.model_copy(update={"model": None})
    dumped = options.model_dump_json(exclude_none=True)
    await tx.run(HAND_OVER_RUN, id=run.id, options=dumped, brief=brief)
    return replace(run, options=options, brief=brief, resume_run=None)
