"""Runs that were queued `--after` other threads: when they start, and what they start from.

Such a run does not build on work that has failed its checks, unless the owner says that it may.
"""

from collections.abc import Sequence

from cruxd.contract.brief import extended
from cruxd.server.checks import records
from cruxd.server.checks.queries import ANSWERED_CHECKS_NEED, WITHDRAW_CHECKS_NEEDS
from cruxd.server.runs import queue
from cruxd.server.runs.queries import (
    GET_RUN,
    LATEST_WORK,
    RELEASE_RUN,
    RUNS_WAITING_FOR,
    WAIT_FOR,
)
from cruxd.server.runs.rows import Dependant, Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.system.text import one_line


async def release(tx: Tx, thread: Thread) -> None:
    """Lets the runs that wait for this thread start, if it and all else they wait for is done."""
    if not thread.dependants or thread.checking or not await result_of(tx, thread):
        return
    for run in await tx.all(RUNS_WAITING_FOR, item=thread.id):
        results = []
        for item in run.after_all:
            before = thread if item == thread.id else await threads.load(tx, item)
            await tx.run(WAIT_FOR, id=run.id, item=item)
            last = None if before.checking else await result_of(tx, before)
            if not last or queue.outcome_of(last).git_pending:
                break
            if await _held_by_failure(tx, run.id, before):
                break
            results.append(last)
        else:
            await _let_start(tx, run, results)


async def result_of(tx: Tx, thread: Thread) -> Run | None:
    """The run that others can build on, once the thread has reported and needs nothing."""
    if thread.run or thread.open_needs or thread.state == "dropped":
        return None
    last = await tx.first(LATEST_WORK, item=thread.id)
    return last if last and last.ending == "reported" else None


async def _let_start(tx: Tx, run: Dependant, results: Sequence[Run]) -> None:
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
        for other in (queue.outcome_of(work[commit]) for commit in also):
            brief = extended(
                brief,
                f"This task also builds on thread #{other.item}. Your worktree holds "
                f"its work unless that conflicted. If not, first run `git merge {other.head}`.",
            )
    stored = options.model_dump_json()
    queue.announce(tx, await tx.one(RELEASE_RUN, id=run.id, options=stored, host=host, brief=brief))


async def _held_by_failure(tx: Tx, run_id: str, before: Thread) -> bool:
    """Whether `before` has failed its checks, and the owner has not said to start all the same.

    If so, the run's thread asks the owner, once.
    """
    if not (record := await records.find(tx, before.id)):
        return False
    item, opening = (await tx.one(GET_RUN, id=run_id)).item, _opening(before.id)
    assert item
    waiting = await threads.load(tx, item)
    if not record.facts.failed:
        await withdraw_question(tx, waiting, before.id)
        return False
    if await tx.first(ANSWERED_CHECKS_NEED, item=item, run=run_id, question=f"{opening}%"):
        return False
    if not (waiting.open_needs or waiting.closed or before.closed):
        cause = (await records.of_many(tx, [before.id]))[before.id]["summary"]
        question = (
            f"{opening}, so this run has not started. {cause}\n\nAnswer to start it on that work "
            f"as it is. Otherwise it starts by itself once #{before.id} passes."
        )
        await threads.raise_need(tx, waiting, "decide", question, records.ACTOR, run_id)
        waiting.status = one_line(f"needs you: {opening}")
        await threads.save(tx, waiting)
    return True


async def withdraw_question(tx: Tx, waiting: Thread, before: int) -> None:
    """Takes back the question about the thread `before`, if it is still open."""
    like = {"actor": records.ACTOR, "question": f"{_opening(before)}%"}
    if withdrawn := await tx.all(WITHDRAW_CHECKS_NEEDS, item=waiting.id, **like):
        waiting.open_needs -= len(withdrawn)
        waiting.move("answer")
        waiting.status = queue.QUEUED if waiting.run else waiting.status
        await threads.save(tx, waiting)


def _opening(item: int) -> str:
    return f"#{item} has failed its checks"
