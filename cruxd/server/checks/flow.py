"""Takes a thread's branch through its checks, from the end of a run until they settle.

    due -> testing -> reviewing -> settled
     ^        |           |
     +----- fixing <------+

The transaction that ends a run makes the checks `due`. A host's answer or a reviewer's ending
then leads to `_proceed`, which chooses the next stage. A change is tested and reviewed by the same
functions, but its coordinator decides when to review it and what to tell its author.
"""

from cruxd.contract.outcome import Outcome
from cruxd.protocol.base import new_id
from cruxd.protocol.checks.errands import CheckBranch, Sight, Tested
from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.changes import changes
from cruxd.server.checks import evidence, merged, records, reviews, wording
from cruxd.server.checks.standing import Record
from cruxd.server.hosts import errands
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.reactions.reactions import Reactor
from cruxd.server.runs import dependants, endings
from cruxd.server.runs.queries import LATEST_RUN
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.server.threads.topics import QUIET
from cruxd.system.errors import Refusal

SURVEY_TOPIC = "survey"
JOB_LIFE = 30 * 86400  # seconds; a host that has been away for days still does the job
_REVIEW_TRIES = 2  # for one commit, while reviewers give no verdict


async def _ended(tx: Tx, run: Run, outcome: Outcome) -> None:
    assert run.item
    if not (record := await records.find(tx, run.item)):
        return None  # the thread has since moved to another project, and left its branch behind
    facts = record.facts
    if run.kind == "review":
        await reviews.ended(tx, record, run, outcome)
        facts.chasing &= outcome.ending != "cancelled"
    else:
        if run.host:  # a run that was cancelled in the queue has changed nothing
            facts.reported = outcome.ending == "reported" and not run.foreground
        facts.chasing = facts.reported and not outcome.cancel and run.kind == "worker"
        facts.wants_review |= bool(run.options.review)
        facts.rounds = facts.rounds if run.unattended else 0

    latest = await tx.one(LATEST_RUN, item=run.item, id=None)
    if latest.id != run.id and latest.state == "ended":
        return await records.save(tx, record)  # That later ending is still to be acted on.
    untouched = outcome.head == record.base and not (outcome.dirty or facts.sight.has_work)
    if untouched:
        facts.sight = Sight(head=outcome.head, into=facts.sight.into)
    if untouched or record.running or run.kind == "review":
        return await _proceed(tx, record)
    await begin(tx, record, test=facts.chasing)


REACTOR = Reactor(records.REACTOR_NAME, _ended)


async def begin(
    tx: Tx,
    record: Record,
    *,
    test: bool = True,
    required: bool = False,
    awaited: str | None = None,
    quietly: bool = False,
) -> None:
    """Has the host check the branch. `awaited` is the errand id of a request that will wait.

    A check that runs `quietly` leaves the standing as it is until it has an answer.
    """
    record.errand, record.stage = awaited or new_id(), record.stage if quietly else "testing"
    asked = CheckBranch(
        project=record.project,
        subject=records.subject(record),
        neighbours=await records.neighbours(tx, record.project),
        test=test,
        required=required,
        awaited=bool(awaited),
    )
    await errands.send(tx, record.errand, record.host, asked, JOB_LIFE)
    await records.save(tx, record)


async def _take_check(
    tx: Tx, errand: SentErrand, asked: CheckBranch, answer: Tested | Refusal
) -> None:
    item = asked.subject.item
    if not asked.awaited:
        await errands.forget(tx, errand.id)
    if not isinstance(answer, Refusal) and (found := _evidence(tx, asked, answer)):
        await evidence.record(tx, item, found)
    record = await records.find(tx, item)
    if not record or record.errand != errand.id:
        return None  # a later run or a later check has overtaken this one
    facts, record.errand = record.facts, None
    if isinstance(answer, Refusal):
        facts.sight, facts.chasing = facts.sight.model_copy(update={"trouble": str(answer)}), False
        if asked.required and not asked.awaited:  # the next look clears it, and the gate is retried
            await changes.set_trouble(tx, await changes.load(tx, item), str(answer))
    else:
        facts.rules = answer.rules
        record = await see(tx, record, answer.sight)
        if asked.test:
            untested = record.facts.untested = answer.sight.trouble
            hindered = untested or answer.sight.conflicts or answer.sight.merged_as
            record.facts.no_tests = answer.tests == "none" and not hindered
    if record.stage == "testing":
        return await _proceed(tx, record)
    await records.save(tx, record)


def _evidence(tx: Tx, asked: CheckBranch, answer: Tested) -> Evidence | None:
    sight = answer.sight
    conflict = asked.test and bool(sight.conflicts)
    if not sight.head or not (conflict or answer.tests != "none"):
        return None
    return Evidence(
        gate="tests",
        head=sight.head,
        passed=answer.tests == "passed",
        at=tx.now,
        detail=answer.output,
        cause="conflict" if conflict else "base" if answer.tests == "base-failing" else None,
        into=sight.into,
        base=sight.target,
    )


async def see(tx: Tx, record: Record, sight: Sight) -> Record:
    """Saves what a host has seen of the branch, and returns the record as it then stands."""
    thread, before = await threads.load(tx, record.item), record.facts.sight
    record.facts.sight = sight
    record.facts.no_tests &= sight.head == before.head
    await records.save(tx, record)
    if thread.change and sight.head != (await changes.load(tx, thread.id)).head:
        await changes.touch(tx, thread.id)
    if set(sight.guarded) - set(before.guarded):
        await threads.post(tx, thread, "note", records.ACTOR, wording.guarded(sight), topic=QUIET)
    if sight.trouble and sight.trouble != before.trouble:
        text = f"**It could not be checked.** {sight.trouble}"
        await threads.post(tx, thread, "note", records.ACTOR, text, topic=QUIET)
    if sight.merged_as and sight.head and sight.into and sight.merged_as != before.merged_as:
        await merged.record(
            tx,
            thread,
            head=sight.head,
            into=sight.into,
            commit=sight.merged_as,
            actor=records.ACTOR,
            target=sight.target,
        )
    return await records.load(tx, record.item)


async def _proceed(tx: Tx, record: Record) -> None:
    """Sends the work back, or has it reviewed, or else settles its checks."""
    await records.save(tx, record)
    thread, facts = await threads.load(tx, record.item), record.facts
    if run := await threads.open_run(tx, thread):  # Its end will make the checks due again.
        record.stage = "reviewing" if run.kind == "review" else "fixing" if run.unattended else None
        await records.save(tx, record)
        return tx.ring("merges")
    if facts.chasing and await send_back(tx, thread, record):
        return None
    wanted = facts.chasing and await _wants_reviewer(tx, thread, record)
    if wanted and await reviews.start(tx, thread.id):
        return None
    return await settle(tx, record)


def _at_rest(thread: Thread) -> bool:
    """Whether the checks may start a run. A thread that waits for its owner is left to wait."""
    return not (thread.run or thread.closed or thread.open_needs or thread.change)


async def send_back(tx: Tx, thread: Thread, record: Record) -> bool:
    """Starts a fix round, if there is something for the worker to mend and a round is left."""
    facts = record.facts
    if not _at_rest(thread) or facts.rounds >= facts.rules.fix_rounds:
        return False
    if not (text := wording.complaint(facts, await records.evidence_of(tx, thread.id))):
        return False
    sender = Sender(records.ACTOR, "cruxd")
    await sending.send(tx, thread, sender, text, topic=QUIET, why="fixing what its checks found")
    await threads.save(tx, thread)
    if thread.run:
        record.stage, facts.rounds = "fixing", facts.rounds + 1
        await records.save(tx, record)
        tx.ring("merges")
    return bool(thread.run)


async def _wants_reviewer(tx: Tx, thread: Thread, record: Record) -> bool:
    facts, sight = record.facts, record.facts.sight
    fit = sight.has_work and not (facts.failed or sight.merged_as or sight.edited or sight.trouble)
    if not (fit and facts.review_due and _at_rest(thread)):
        return False
    earlier = await records.evidence_of(tx, thread.id)
    tries = sum(e.gate == "review" and e.head == sight.head for e in earlier)
    return tries < _REVIEW_TRIES or facts.review_asked_at > max(e.at for e in earlier)


async def settle(tx: Tx, record: Record) -> None:
    record.stage, record.facts.chasing = None, False
    if not (record.facts.failed or record.facts.sight.edited):
        record.facts.rounds = 0
    await records.save(tx, record)
    thread = await threads.load(tx, record.item)
    await dependants.release(tx, thread)
    if thread.closed:
        await endings.strand_dependants(tx, thread)
    tx.ring(SURVEY_TOPIC)
    tx.ring("merges")
    if thread.change:
        tx.ring(changes.TOPIC)
    for hook in tx.hooks.on_settled:
        checks = (await records.of_many(tx, [record.item]))[record.item]
        await hook(tx, await threads.load(tx, record.item), checks)


FOLLOW_UPS: list[errands.FollowUp] = [_take_check]
