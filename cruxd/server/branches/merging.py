"""The requests to merge, and the replies that follow a merge's progress."""

from cruxd.protocol.branches.merging import (
    Landed,
    Merge,
    MergeMany,
    MergeOptions,
    MergeProgress,
    Merges,
)
from cruxd.protocol.branches.routes import Landing, MergeJob, MergeResult
from cruxd.protocol.hosts.routes import Received
from cruxd.server.branches import jobs
from cruxd.server.branches.queries import FORGET_OLD_MERGES, LATEST_MERGES, Entry, Job
from cruxd.server.changes import roster, turns
from cruxd.server.changes.policy import gates
from cruxd.server.checks import records
from cruxd.server.checks.queries import WATCHED_BRANCHES
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.states import CLOSED
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal

_KEPT, _LISTED, _MOST_READY = 200, 20, 5000
_SHORTEST_HEAD = 7


async def merge(tx: Tx, caller: Caller, op: Merge) -> MergeResult | Pending[MergeResult]:
    many = MergeMany(
        items=(op.item,),
        expect={op.item: op.expect} if op.expect else {},
        **op.model_dump(include=set(MergeOptions.model_fields)),
    )
    job = await _job_for(tx, caller, many)
    if [entry.item for entry in job.entries] != [op.item]:
        raise Refusal(
            f"The errand {op.errand} belongs to another request. Leave it out.", "invalid"
        )
    return _result(op.errand, _landing(job.entries[0]))


def _result(errand: str, landing: Landing) -> MergeResult | Pending[MergeResult]:
    about: MergeResult = {
        "item": landing["item"],
        "errand": errand,
        "branch": landing["branch"],
        "status": None,
    }
    if landing["status"] is None:
        return Pending(about)
    if landing["status"] == "refused" or landing["status"] == "skipped":
        raise Refusal(landing["detail"])
    return {
        **about,
        "status": landing["status"],
        "into": landing["into"] or "",
        "head": landing["head"] or "",
        "commit": landing["commit"],
        "detail": landing["detail"],
        "tested": landing["tested"],
        "sent_back": landing["sent_back"],
        "closed": landing["closed"],
    }


async def merge_many(tx: Tx, caller: Caller, op: MergeMany) -> MergeJob | Pending[MergeJob]:
    job = await _job_for(tx, caller, op)
    news = job.done or op.seen not in (None, job.progress)
    return _reply(job) if news else Pending(_reply(job))


async def _job_for(tx: Tx, caller: Caller, op: MergeMany) -> Job:
    """Starts the merge, unless this request repeats an earlier one."""
    tx.watch(f"merge:{op.errand}")
    if job := await jobs.load(tx, op.errand):
        if not _may_see(caller, job):
            raise Refusal(f"The merge {op.errand} is in another project.", "forbidden")
        return job
    if op.ready == bool(op.items):
        raise Refusal("Name the threads to merge, or ask for all that are ready.", "invalid")
    if op.overrule and caller.kind != "human":
        raise Refusal("Only the owner may overrule a reviewer. Ask with `crux need`.", "forbidden")
    if any(len(head) < _SHORTEST_HEAD for head in op.expect.values()):
        raise Refusal(
            f"Give at least {_SHORTEST_HEAD} characters of the head to expect.", "invalid"
        )
    items = await _ready(tx, caller.project or op.project) if op.ready else dict.fromkeys(op.items)
    job = Job(
        options=MergeOptions(**op.model_dump(include=set(MergeOptions.model_fields))),
        at=tx.now,
        actor=caller.name,
        by_lead=roster.is_lead_not_user(caller, "merge"),
        only_ready=op.ready,
        entries=[await _entry(tx, caller, item, op) for item in items],
    )
    await tx.run(FORGET_OLD_MERGES, keep=_KEPT)
    await jobs.advance(tx, job)
    return job


async def _ready(tx: Tx, project: str | None) -> list[int]:
    """The open threads that are ready, and those whose checks may soon show that they are."""
    watched = await tx.all(WATCHED_BRANCHES, project=project, limit=_MOST_READY)
    found, checks = await records.among(tx, watched), await records.of_many(tx, watched)
    return [
        item
        for item, record in found.items()
        if record.state not in CLOSED and record.stage != "fixing"
        if checks[item]["standing"] in ("ready", "checking")
    ]


async def _entry(tx: Tx, caller: Caller, item: int, op: MergeMany) -> Entry:
    thread = await threads.load(tx, item, caller)
    entry = Entry(
        item=item, project=thread.project, branch=thread.branch or "", expect=op.expect.get(item)
    )
    try:
        if not op.ready:
            thread.refuse_if_held(caller)
        if not (op.ready or await _may_yet_pass(tx, thread)):  # otherwise this is asked later
            await jobs.require_mergeable(tx, entry, op.overrule)
        await hosts.require_reachable(tx, thread.host or "")
    except Refusal as refusal:
        if not op.ready:
            raise
        entry.landed = Landed(status="refused", detail=str(refusal))
    return entry


async def _may_yet_pass(tx: Tx, thread: Thread) -> bool:
    """Whether checks are under way. A change is not waited for if it also lacks other gates."""
    if not (thread.checking and thread.change):
        return thread.checking
    lacking = gates.missing(await turns.up_to_date(tx, thread.id), "merge")
    return all(gate.waits_on == "host" for gate in lacking)


def _may_see(caller: Caller, job: Job) -> bool:
    return all(caller.project in (None, entry.project) for entry in job.entries)


def _landing(entry: Entry) -> Landing:
    landed = entry.landed or Landed(status="refused", detail=entry.skipped or "")
    return Landing(
        item=entry.item,
        branch=entry.branch,
        status=landed.status if entry.landed else "skipped" if entry.skipped else None,
        into=landed.into,
        head=landed.head,
        commit=landed.commit,
        detail=landed.detail,
        tested=landed.tested,
        sent_back=entry.sent_back,
        closed=entry.closed,
    )


def _reply(job: Job) -> MergeJob:
    return MergeJob(
        errand=job.options.errand,
        at=job.at,
        done=job.done,
        progress="done" if job.done else job.progress,
        results=[_landing(entry) for entry in job.entries],
    )


async def merges(tx: Tx, caller: Caller, op: Merges) -> list[MergeJob]:
    rows = await tx.all(LATEST_MERGES, limit=_LISTED if op.item is None else _KEPT)
    seen = (row.job for row in rows if _may_see(caller, row.job))
    wanted = [job for job in seen if op.item in (None, *(entry.item for entry in job.entries))]
    return [_reply(job) for job in wanted[:_LISTED]]


async def progress(tx: Tx, caller: Caller, op: MergeProgress) -> Received:
    if (job := await jobs.load(tx, op.job)) and not job.done:
        job.progress = op.text
        await jobs.save(tx, job)
    return {}


HANDLERS: list[Handler] = [merge, merge_many, merges, progress]
