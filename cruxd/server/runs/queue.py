"""Puts runs on the queue: new ones, conversations that go on, and runs that waited for another."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from cruxd.contract.brief import extended
from cruxd.contract.outcome import Kind, Outcome
from cruxd.protocol.base import new_id
from cruxd.protocol.runs.operations import Options
from cruxd.server.checks import dependants
from cruxd.server.checks.queries import LATEST_WORK
from cruxd.server.messages import recap
from cruxd.server.runs.queries import (
    ADD_RUN,
    GET_RUN,
    LAST_CONVERSATION,
    LAST_WORKER,
    RELEASE_RUN,
    RUNS_WAITING_FOR,
    WAIT_FOR,
)
from cruxd.server.runs.rows import Dependant, Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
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
    cli, movable = await _cli_for(tx, kind, options, resume)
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


async def _cli_for(
    tx: Tx, kind: Kind, options: Options, resume: Run | None
) -> tuple[str | None, bool]:
    """The CLI that a run is meant for, if not its project's, and whether a fallback may take it.

    A conversation waits for its own CLI, unless that CLI's limit or lost login cut it short. A
    lead is the exception: it is never finished, so it follows its project's choice of the day.
    """
    if options.cli or not resume or kind == "lead":
        return options.cli, not options.cli
    outcome = (await tx.one(GET_RUN, id=resume.id)).outcome
    interrupted = outcome is not None and outcome.cause in ("quota", "auth")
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


async def carry_on(tx: Tx, thread: Thread) -> None:
    """Starts what was waiting for this thread to have no open run. The caller saves it."""
    if thread.dependants and not (thread.run or thread.open_needs or thread.checking):
        await _release_dependants(tx, thread)


async def result_of(tx: Tx, thread: Thread) -> Run | None:
    """The run that others can build on, once the thread has reported and needs nothing."""
    if thread.run or thread.open_needs or thread.state == "dropped":
        return None
    last = await tx.first(LATEST_WORK, item=thread.id)
    return last if last and last.ending == "reported" else None


async def _release_dependants(tx: Tx, thread: Thread) -> None:
    if not await result_of(tx, thread):
        return
    for run in await tx.all(RUNS_WAITING_FOR, item=thread.id):
        results = []
        for item in run.after_all:
            before = thread if item == thread.id else await threads.load(tx, item)
            await tx.run(WAIT_FOR, id=run.id, item=item)
            last = None if before.checking else await result_of(tx, before)
            if not last or outcome_of(last).git_pending:
                break
            if await dependants.must_wait(tx, run.id, before):
                break
            results.append(last)
        else:
            await _release(tx, run, results)


async def _release(tx: Tx, run: Dependant, results: Sequence[Run]) -> None:
    """The run starts from the first result in its own project, and is to hold the others too."""
    work = {
        commit: last
        for last in results
        if last.project == run.project and last.outcome
        if (commit := last.outcome.snapshot or last.outcome.head or last.outcome.branch)
    }
    options, host, brief = run.options, None, run.brief
    if work:
        base, *also = work
        options = options.model_copy(update={"base": base, "also": tuple(also) or None})
        host = work[base].host
        for other in (outcome_of(work[commit]) for commit in also):
            brief = extended(
                brief,
                f"This task also builds on thread #{other.item}. Your worktree holds "
                f"its work unless that conflicted. If not, first run `git merge {other.head}`.",
            )
    await tx.run(RELEASE_RUN, id=run.id, options=options.model_dump_json(), host=host, brief=brief)
    announce(tx, await tx.one(GET_RUN, id=run.id))
