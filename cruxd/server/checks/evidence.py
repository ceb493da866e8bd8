"""Records evidence. It comes only from hosts and reviewers, and no caller can write any."""

from cruxd.protocol.changes.facts import COORDINATOR
from cruxd.protocol.checks.evidence import Evidence, latest_in
from cruxd.server.changes import changes
from cruxd.server.checks import records, wording
from cruxd.server.checks.queries import ADD_EVIDENCE
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.topics import QUIET


async def latest(tx: Tx, item: int, like: Evidence) -> Evidence | None:
    """The thread's last evidence for the same gate and commit."""
    return latest_in(await records.evidence_of(tx, item), like.gate, like.head)


async def record(tx: Tx, item: int, evidence: Evidence, *, post: bool = True) -> None:
    """Adds evidence, unless it repeats a pass. This may alter the thread, so load that again."""
    known = await latest(tx, item, evidence)
    if known and known.passed and known == evidence.model_copy(update={"at": known.at}):
        return
    await tx.run(ADD_EVIDENCE, item=item, record=evidence.model_dump_json())
    thread = await threads.load(tx, item)
    if thread.change:
        await changes.advance(tx, item)
    if post:
        actor, text = COORDINATOR if thread.change else records.ACTOR, wording.post(evidence)
        await threads.post(tx, thread, "evidence", actor, text, topic=QUIET)
