"""Carries a merge from the request to its results, whether or not its asker is still there.

A merge is a row. It waits until the checks of its threads have settled, and then becomes one
errand for each host and project. Their answers are recorded on the threads.
"""

from collections import defaultdict
from functools import partial

from cruxd.protocol.base import new_id
from cruxd.protocol.branches.merging import Landed, Landings, MergeBranches, Wanted
from cruxd.protocol.changes.facts import COORDINATOR
from cruxd.protocol.checks.errands import Rules
from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.branches.queries import GET_MERGE, OPEN_MERGES, SAVE_MERGE, Entry, Job
from cruxd.server.changes import changes, claims, ledger, turns
from cruxd.server.changes.policy import gates, wording
from cruxd.server.checks import evidence, flow, merged, records
from cruxd.server.checks.standing import Record
from cruxd.server.hosts import errands
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.hub import Hub
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.closing import close
from cruxd.system.errors import Refusal
from cruxd.system.text import some_of

_RECHECK = 60  # seconds between looks, in case another server's crash has lost a wake-up


async def load(tx: Tx, id: str) -> Job | None:
    row = await tx.first(GET_MERGE, id=id)
    return row.job if row else None


async def save(tx: Tx, job: Job) -> None:
    id = job.options.errand
    await tx.run(SAVE_MERGE, id=id, done=job.done, job=job.model_dump_json())
    tx.ring(f"merge:{id}")
    tx.ring("events")


async def require_mergeable(tx: Tx, entry: Entry, overrule: bool) -> str | None:
    """Refuses what the server knows must not be merged. Returns the head that must be found."""
    item, thread = entry.item, await threads.load(tx, entry.item)
    if thread.change:
        change = await turns.up_to_date(tx, item)
        changes.require(change, "merge", "merged")
        if entry.expect and not (change.head or "").startswith(entry.expect):
            raise Refusal(f"{change.slug} is not at {entry.expect[:12]}. Check its new commits.")
    if not (thread.branch and thread.host):
        raise Refusal(f"#{item} has no branch to merge: no run of it has had a worktree.")
    if thread.state == "dropped":
        raise Refusal(
            f"#{item} was dropped. `cruxd accept {item} --reopen` takes it back.", "thread_closed"
        )
    if thread.run:
        raise Refusal(
            f"#{item} has an open run, which may yet change its branch.\n"
            f"`cruxd wait {item}` follows it, and `cruxd cancel {item}` ends it.",
            "run_open",
        )
    if thread.change:
        return change.head  # the evidence is for this commit, and so is the merge
    facts = (await records.load(tx, item)).facts
    if facts.review == "changes" and not (overrule or facts.sight.merged_as):
        raise Refusal(
            f"The reviewer of #{item} asked for changes: {facts.finding}\nTo merge it all the "
            f"same, run `cruxd merge {item} --overrule`."
        )
    return entry.expect


async def advance(tx: Tx, job: Job) -> None:
    """Sends the merge to its hosts, unless one of its threads is still being checked."""
    due = [entry for entry in job.entries if not (entry.done or entry.sent)]
    found = await records.among(tx, (entry.item for entry in due))
    # `--ready` does not wait out a fix round, which may take hours.
    over = (None, "fixing") if job.only_ready else (None,)
    if awaited := [f"#{item}" for item, record in found.items() if record.stage not in over]:
        progress = f"waiting for the checks of {some_of(awaited)}"
        if progress != job.progress:
            job.progress = progress
            await save(tx, job)
        return
    groups: dict[tuple[str, str], list[Wanted]] = defaultdict(list)
    for entry in due:
        try:
            if job.only_ready and (reason := await _not_ready(tx, entry)):
                entry.skipped = reason
                continue
            expect = await require_mergeable(tx, entry, job.options.overrule)
        except Refusal as refusal:
            entry.landed = Landed(status="refused", detail=str(refusal))
            continue
        thread, record = await threads.load(tx, entry.item), await records.load(tx, entry.item)
        entry.sent = True
        wanted = Wanted(
            subject=records.subject(record), title=thread.title or thread.line, expect=expect
        )
        groups[record.host, record.project].append(wanted)
    for (host, project), group in groups.items():
        asked = MergeBranches(
            job=job.options.errand,
            project=project,
            wanted=tuple(group),
            neighbours=await records.neighbours(tx, project, every_drop=True),
            by_lead=job.by_lead,
            **job.options.model_dump(include={"into", "checked_out", "squash"}),
        )
        await errands.send(tx, new_id(), host, asked, flow.JOB_LIFE)
    job.progress = "merging"
    await save(tx, job)


async def _not_ready(tx: Tx, entry: Entry) -> str | None:
    """Why `--ready` leaves the thread out. If it does not, this pins the checked head."""
    checks = (await records.of_many(tx, [entry.item])).get(entry.item)
    if not checks or checks["standing"] != "ready":
        return checks["summary"] if checks else "It has moved to another project."
    if (thread := await threads.load(tx, entry.item)).open_needs:
        return "It is waiting for your answer, so its work may not be finished."
    if thread.held:
        return "It is held, so it is merged only if you name it."
    for hook in tx.hooks.left_to_owner:
        if reason := await hook(tx, thread):
            return reason
    entry.expect = entry.expect or checks["head"]
    return None


async def duty(hub: Hub, tx: Tx) -> float:
    tx.watch("merges")
    for row in await tx.all(OPEN_MERGES):
        if not any(entry.sent for entry in row.job.entries):
            await advance(tx, row.job)
    return _RECHECK


async def _take_answer(
    tx: Tx, errand: SentErrand, asked: MergeBranches, answer: Landings | Refusal
) -> None:
    await errands.forget(tx, errand.id)
    job = await load(tx, asked.job)
    assert job
    entries = {entry.item: entry for entry in job.entries}
    for wanted in asked.wanted:
        entry = entries[wanted.subject.item]
        if isinstance(answer, Refusal):
            entry.landed = Landed(status="refused", detail=str(answer))
        else:
            entry.landed = answer.results[entry.item]
            await _record(tx, job, entry, entry.landed, answer.rules)
    await save(tx, job)
    tx.ring(flow.SURVEY_TOPIC)  # the other branches now face a different target


async def _record(tx: Tx, job: Job, entry: Entry, landed: Landed, rules: Rules) -> None:
    """`already` counts as a merge, since the host may have died before it could answer."""
    thread = await threads.load(tx, entry.item)
    if thread.change:
        await changes.touch(tx, thread.id)  # a refusal may mean that its branch has moved
    if not (landed.head and landed.into and thread.project == entry.project and thread.branch):
        return
    if landed.status in ("merged", "already"):
        record_merged = partial(
            merged.record,
            into=landed.into,
            commit=landed.commit,
            actor=job.actor,
            target=landed.target,
        )
        remarks = landed.detail if landed.status == "merged" else ""
        await record_merged(tx, thread, head=landed.head, remarks=remarks)
        for item, head in landed.carried.items():
            if (other := await threads.load(tx, item)).branch:
                await record_merged(tx, other, head=head)
        entry.closed = job.options.close and await _close(tx, entry.item, job.actor)
    elif landed.status != "refused":
        record = await records.load(tx, entry.item)
        record.facts.rules = rules
        entry.sent_back = await _record_failure(tx, record, landed)


async def _close(tx: Tx, item: int, actor: str) -> bool:
    """Leaves open a thread that has gone back to work, and a change that has gates to pass."""
    thread = await threads.load(tx, item)
    if thread.run or (thread.change and gates.missing(await changes.load(tx, item))):
        return False
    if not thread.closed:
        await close(tx, thread, actor, note=None, status="merged", drop=False)
    return True


async def _record_failure(tx: Tx, record: Record, landed: Landed) -> bool:
    """Puts a failure or a conflict on the thread, and says whether its author has been told."""
    assert landed.head
    item, sight = record.item, record.facts.sight
    found = Evidence(
        gate="merge",
        head=landed.head,
        passed=False,
        at=tx.now,
        detail=landed.detail,
        cause="conflict" if landed.conflicts else None if landed.at_fault else "base",
        into=landed.into,
        base=landed.target,
    )
    is_change = (await threads.load(tx, item)).change
    before = await evidence.latest(tx, item, found)
    if is_change and before and (before.passed, before.into) == (False, found.into):
        return False  # its holder is told once for each commit, however often the merge is tried
    if not is_change and sight.into not in (None, landed.into):
        return False  # it was tried on another branch than its own target, which is still unharmed
    await evidence.record(tx, item, found)
    seen = {"head": landed.head, "into": landed.into, "target": landed.target, "has_work": True}
    record.facts.sight = sight.model_copy(update=seen | {"conflicts": landed.conflicts})
    await records.save(tx, record)
    if not is_change:
        return landed.at_fault and await flow.send_back(tx, await threads.load(tx, item), record)
    change = await changes.load(tx, item)
    if not (landed.at_fault and change.claim and change.claim.looping):
        return False
    agent, text = change.claim.agent, wording.next_step(change)
    await claims.tell(tx, change.project, item, agent, COORDINATOR, text)
    key = f"step/{item}/{change.progress}"
    await ledger.enter(tx, key, item, "Message", "merge", f"to {agent}: {text}")
    return True


FOLLOW_UPS: list[errands.FollowUp] = [_take_answer]
