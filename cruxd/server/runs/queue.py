"""Puts runs on the queue: new ones, and conversations that go on."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from cruxd.contract.brief import extended
from cruxd.contract.outcome import Kind, Outcome
from cruxd.protocol.base import new_id
from cruxd.protocol.runs.operations import Options
from cruxd.server.messages import recap
from cruxd.server.runs.queries import (
    ADD_RUN,
    LAST_CONVERSATION,
    LAST_WORKER,
)
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads.threads import Thread

# A thread's status line is one of these, unless whoever asked for the run gave another.
QUEUED, RUNNING = "queued", "worker running"
# These are the priorities of runs. The lowest starts first.
LEAD_FIRST, RESUMED_NEXT, IN_TURN = 0, 1, 2


class Sequel(NamedTuple):
    """How a run that nobody asked for follows on from the runs before it."""

    origin: str | None = None
    pause: float = 0
    resumes: int = 0
    crashes: int = 0


_NO_SEQUEL = Sequel()


async def enqueue(
    tx: Tx,
    on: Thread | str,
    brief: str,
    options: Options,
    *,
    kind: Kind = "worker",
    actor: str | None = None,
    unattended: bool = False,
    in_place: bool = False,
    resume: Run | None = None,
    sequel: Sequel = _NO_SEQUEL,
    host: str | None = None,
    after: Sequence[int] = (),
    inbox_to: int | None = None,
    foreground: str | None = None,
) -> Run:
    """Queues a run on a thread, which the caller then saves, or on a project given by its slug.

    `resume` is the run whose conversation goes on, in the same place. `foreground` is the id
    that a foreground supervisor has chosen.
    """
    thread = on if isinstance(on, Thread) else None
    checkout = None
    if resume:
        host, in_place, checkout = resume.host, resume.in_place, resume.checkout
    if thread and thread.branch:
        host, in_place, checkout = thread.host, False, None
    resumed = sequel.resumes or sequel.crashes
    cli, movable = _cli_for(kind, options, resume)
    run = await tx.one(
        ADD_RUN,
        id=foreground or new_id(),
        project=thread.project if thread else on,
        item=thread and thread.id,
        kind=kind,
        actor=actor or f"{kind}-{thread and thread.id}",
        priority=LEAD_FIRST if kind == "lead" else RESUMED_NEXT if resumed else IN_TURN,
        unattended=unattended,
        foreground=bool(foreground),
        after_item=after[0] if after else None,
        after_all=json.dumps(after) if after else None,
        resume_run=resume and resume.id,
        resumes=sequel.resumes,
        crashes=sequel.crashes,
        origin=sequel.origin,
        not_before=tx.now + sequel.pause if sequel.pause else None,
        inbox_to=inbox_to,
        in_place=in_place,
        checkout=checkout,
        options=options.model_dump_json(exclude_none=True),
        pinned=host,
        brief=brief,
        cli=cli,
        movable=movable,
    )
    if thread:
        thread.move("accept")
        thread.run, thread.status = run.id, QUEUED
    announce(tx, run)
    return run


def _cli_for(kind: Kind, options: Options, resume: Run | None) -> tuple[str | None, bool]:
    """The CLI that a run is meant for, if not its project's, and whether a fallback may take it.

    A conversation waits for its own CLI, unless that CLI's limit or lost login cut it short. A
    lead is the exception: it is never finished, so it follows its project's choice of the day.
    """
    if options.cli or not resume or kind == "lead":
        return options.cli, not options.cli
    interrupted = resume.outcome is not None and resume.outcome.cause in ("quota", "auth")
    return resume.cli, interrupted and not resume.options.cli


def announce(tx: Tx, run: Run) -> None:
    """Wakes the hosts that might take a queued run."""
    queue = "turns" if run.kind == "lead" else "queue"
    tx.ring(f"host:{run.pinned}" if run.pinned else f"{queue}:{run.project}")


def outcome_of(run: Run) -> Outcome:
    """The whole outcome of a run that has ended."""
    assert run.outcome
    return run.outcome.model_copy(update={"report": run.report})


async def where_to_go_on(tx: Tx, thread: Thread, news: str) -> tuple[Run | None, str]:
    """The run from which the thread's worker goes on, and what it is then to be told.

    That is its last conversation, unless a later run could not be started. No worker has heard the
    task of that run, which may have put the conversation's work aside.
    """
    last = await tx.first(LAST_WORKER, item=thread.id)
    if last and last.outcome and last.outcome.cause == "launch":
        if not (last.resume_run or last.session_id):
            return last, news
        if last.resume_run and not last.unattended:
            news = last.brief if last.brief.endswith(news) else extended(last.brief, news)
    talk = await tx.first(LAST_CONVERSATION, item=thread.id, project=thread.project)
    return talk or last, news


async def go_on(
    tx: Tx, thread: Thread, run: Run, news: str, *, unattended: bool, sequel: Sequel = _NO_SEQUEL
) -> Run:
    """Continues a run's conversation, or starts its task again if it left none."""
    options, routed = run.options, run.project != thread.project
    # A conversation belongs to the folder in which it began, so it cannot move to another project.
    resumable = run.session_id is not None and not routed
    if not resumable:
        has_past = routed or run.resume_run or run.ending == "reported"
        task = await recap.brief(tx, thread) if has_past else run.brief
        news = extended(task, news)
    return await enqueue(
        tx,
        thread,
        news,
        options.model_copy(update={"base": None}) if routed else options,
        unattended=unattended,
        in_place=run.in_place,
        resume=run if resumable else None,
        sequel=sequel,
    )
