"""Gets a worker up again after a crash, a passing API error or a usage limit."""

from cruxd.contract import resuming
from cruxd.contract.outcome import Outcome
from cruxd.protocol.runs import notes
from cruxd.server.hosts.hosts import Host
from cruxd.server.runs import unasked
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads.threads import Thread

_HOLDS: dict[str | None, str] = {"quota": "a usage limit", "auth": "a lost login"}
_GO_ON = "Go on from where you were with:"


def _pause(thread: Thread, run: Run, outcome: Outcome, host: Host) -> float | None:
    """The seconds until the run's task should go on, or None if it should not."""
    if run.kind != "worker" or run.foreground or outcome.cancel or thread.closed or not host.offer:
        return None
    limits = host.offer.limits
    if outcome.cause == "quota":  # The start gate holds it until the limit resets.
        return 0 if limits.resume_after_quota and run.resumes < resuming.MOST_QUOTAS else None
    if outcome.cause == "auth":  # A lost login does not come back, so only a fallback can go on.
        movable = not run.options.cli and host.offer.order(run.project, run.kind)[1:]
        return 0 if movable and run.resumes < resuming.MOST_QUOTAS else None
    return resuming.pause_after(outcome, run.crashes) if limits.resume_after_crash else None


async def foretell(tx: Tx, thread: Thread, run: Run, outcome: Outcome, host: Host) -> Outcome:
    """Adds to an outcome whether `resume` will follow it, so that the owner can be told."""
    pause = _pause(thread, run, outcome, host)
    if pause is None or await unasked.obstacle(
        tx, thread, unrecorded_usd=outcome.cost_usd or outcome.assumed_usd or 0
    ):
        return outcome
    return outcome.model_copy(update={"resumes_in": pause})


async def resume(tx: Tx, thread: Thread, run: Run, outcome: Outcome, host: Host) -> None:
    """Queues the next try of a run that has just ended, unless the thread has gone on already."""
    if thread.run or (pause := _pause(thread, run, outcome, host)) is None:
        return
    held = _HOLDS.get(outcome.cause)
    news = (
        f"{held.capitalize()} interrupted you."
        if held
        else f"Your last run was cut short ({notes.what_happened(outcome)}), and the programs that "
        "it had started are gone. Check what you had done before you repeat anything."
    )
    # A task with no conversation starts again, and is then given its brief in any case.
    task = run.brief.partition(f"{_GO_ON}\n\n")[2] if run.resumes or run.crashes else ""
    await unasked.queue_run(
        tx,
        thread,
        f"{news} {_GO_ON}\n\n{task or run.brief}" if outcome.session_id else news,
        why=f"resuming after {held or 'a crash'}",
        pause=pause,
        resumes=run.resumes + bool(held),
        crashes=run.crashes + (not held),
    )
