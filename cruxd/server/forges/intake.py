"""Turns issues into threads: those that a user names, and those that get the project's label."""

from collections.abc import Iterable

from cruxd.protocol.forges.errands import IssueText, Labelled, ReadIssue, Trouble
from cruxd.protocol.forges.operations import SpawnIssue
from cruxd.protocol.forges.routes import IssueQueued
from cruxd.protocol.runs.operations import Options, Spawn
from cruxd.server.forges import wording
from cruxd.server.forges.queries import (
    ADD_READING,
    FORGET_REFUSED_READINGS,
    LATEST_READING,
    Poll,
    Reading,
)
from cruxd.server.hosts import errands, hosts
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.hub import Caller, Handler, Pending, fingerprint
from cruxd.server.runs import opening
from cruxd.server.store import Tx
from cruxd.server.threads import thread_limits, threads
from cruxd.system.errors import Refusal

_READ_LIFE = 600


async def spawn_issue(tx: Tx, caller: Caller, op: SpawnIssue) -> IssueQueued | Pending[IssueQueued]:
    if op.item is not None or op.new or op.resume or not op.project:
        raise Refusal("An issue starts its own thread. Give `project`, and no `item`.", "invalid")
    tx.watch("hosts")
    if not (host := await hosts.any_with(tx, op.project)):  # Its daemon may be just starting.
        return Pending(Refusal(f"No host has the project {op.project}.", "host_unreachable"))
    issue = await errands.ask(tx, op.errand, host.id, ReadIssue(project=op.project, issue=op.issue))
    if isinstance(issue, Pending):
        return issue
    known = await tx.first(LATEST_READING, url=issue.url)
    if not (known and known.errand == op.errand):  # Otherwise this request is a repeat.
        if known and known.item and not (await threads.load(tx, known.item)).closed:
            raise Refusal(f"{issue.url} already has an open thread, #{known.item}.")
        fields = {name: getattr(op, name) for name in Spawn.model_fields}
        known = await _start(tx, caller, Spawn(**fields), issue, op.errand)
    assert known.item and known.run
    return IssueQueued(item=known.item, run=known.run, project=known.project, issue=known.url)


async def _start(tx: Tx, caller: Caller, op: Spawn, issue: IssueText, errand: str) -> Reading:
    task = {"new": wording.issue_task(issue, op.brief), "brief": None}
    title = {"title": op.title or issue.title or None}
    queued = await opening.spawn(tx, caller, op.model_copy(update=task | title))
    item, project, run = queued["item"], queued["project"], queued["run"]
    return await _note(
        tx, Reading(issue.url, issue.number, None, "taken", item, project, run, errand)
    )


async def _note(tx: Tx, reading: Reading) -> Reading:
    await tx.run(FORGET_REFUSED_READINGS, url=reading.url)
    await tx.run(ADD_READING, **vars(reading))
    return reading


async def read_new(tx: Tx, poll: Poll, issues: Iterable[Labelled]) -> Trouble | None:
    """Asks for each labelled issue that has never had a thread, unless it was refused as it is."""
    for issue in sorted(issues, key=lambda issue: issue.number):
        known = await tx.first(LATEST_READING, url=issue.url)
        if known and (known.item or known.stamp == issue.stamp):
            continue
        if await thread_limits.is_reached(tx, poll.project):
            return Trouble(
                text=f"Labelled issues are waiting, as {thread_limits.UNHEARD} threads have been "
                f"opened in {poll.project} since a human last spoke there. Post on any of them.",
                lasting=True,
            )
        errand = fingerprint(f"{poll.host} {issue.url} {issue.stamp}")[:32]
        if not await errands.exists(tx, errand):
            asked = ReadIssue(project=poll.project, issue=str(issue.number), stamp=issue.stamp)
            await errands.send(tx, errand, poll.host, asked, _READ_LIFE)
    return None


async def _take_issue(
    tx: Tx, errand: SentErrand, asked: ReadIssue, answer: IssueText | Refusal
) -> None:
    if not asked.stamp:
        return  # The request that asked for it collects the answer.
    await errands.forget(tx, errand.id)
    # The next look at the forge asks again for an issue that is passed over here.
    if isinstance(answer, Refusal) or await thread_limits.is_reached(tx, asked.project):
        return
    known = await tx.first(LATEST_READING, url=answer.url)
    if known and known.item:
        return
    if answer.status == "taken":
        caller = Caller(tx.account, "user", name=f"@{answer.labeller}", kind="forge")
        op = Spawn(project=asked.project, options=Options(base=answer.base))
        await _start(tx, caller, op, answer, errand.id)
        return
    if answer.status != "untrusted" and not (known and known.status == answer.status):
        await tell_owner(tx, asked.project, wording.not_started(answer))
    url, number, status = answer.url, answer.number, answer.status
    await _note(tx, Reading(url, number, asked.stamp, status, None, asked.project, None, errand.id))


async def tell_owner(tx: Tx, project: str, text: str) -> None:
    await threads.post(tx, project, "note", "supervisor", text)
    await threads.alert(tx, project, text)


FOLLOW_UPS: list[errands.FollowUp] = [_take_issue]
HANDLERS: list[Handler] = [spawn_issue]
