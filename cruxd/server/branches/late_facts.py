"""Completes an outcome that was delivered before git had said what the run left."""

from cruxd.contract.outcome import Outcome
from cruxd.protocol.runs import notes
from cruxd.server.runs import dependants
from cruxd.server.runs.queries import COMPLETE_OUTCOME
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.topics import QUIET

_FACTS = {"branch", "head", "diffstat", "dirty", "snapshot", "left_out", "git_trouble"}


async def add(tx: Tx, run: Run, later: Outcome) -> None:
    """Does nothing unless the run lacks the facts and `later` has them, so it may be repeated."""
    if not (run.outcome and run.outcome.git_pending) or later.git_pending:
        return
    facts = later.model_dump(include=_FACTS)
    outcome = run.outcome.model_copy(update=facts | {"git_pending": False})
    stored = outcome.model_dump_json(exclude_defaults=True)
    await tx.run(COMPLETE_OUTCOME, id=run.id, outcome=stored)
    if run.item:
        thread, text = await threads.load(tx, run.item), notes.late_facts(outcome)
        await threads.post(tx, thread, "note", "supervisor", text, topic=QUIET, run=run.id)
        await dependants.release(tx, thread)
        await threads.save(tx, thread)
