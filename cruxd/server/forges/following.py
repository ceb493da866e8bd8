"""Has hosts look at their forges, and acts on what they find."""

from collections import defaultdict

from cruxd.protocol.base import new_id
from cruxd.protocol.forges.errands import Followed, ForgeNews, LookAtForge, Seen, Trouble
from cruxd.server.checks import merged
from cruxd.server.forges import intake, publishing, pulls, rules, wording
from cruxd.server.forges.queries import (
    ALL_POLLS,
    FORGET_POLL,
    GET_POLL,
    LIVE_PULLS,
    SAVE_POLL,
    Poll,
    PullRow,
)
from cruxd.server.hosts import errands, hosts
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.closing import close
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal

_LOOK_LIFE = 1800  # seconds, after which a look that has had no answer is sent again
_FORGE = "forge"


async def duty(tx: Tx) -> float | None:
    """Sends the pushes and the looks that are due, and returns the seconds until the next."""
    tx.watch(pulls.TOPIC)
    tx.watch("hosts")
    followed: dict[tuple[str, str], list[PullRow]] = defaultdict(list)
    for host in (await hosts.everyone(tx)).values():
        for project, automation in host.offer.forges.items() if host.offer else ():
            if automation.label:
                followed[host.id, project] = []
    times = []
    for row in await tx.all(LIVE_PULLS):
        wish = row.record.wish
        if row.abandoned:
            if wish and wish.errand:
                await errands.forget(tx, wish.errand)
            row.live, row.record.wish = False, None
            await pulls.save(tx, row)
            continue
        if wish:
            if wish.retry_at <= tx.now:
                await publishing.send(tx, await threads.load(tx, row.item), row)
            times.append(wish.retry_at)
        if row.record.is_open:
            followed[row.host, row.project].append(row)

    polls = {(poll.host, poll.project): poll for poll in await tx.all(ALL_POLLS)}
    for host_id, project in polls.keys() - followed.keys():
        await tx.run(FORGET_POLL, host=host_id, project=project)
    for place, rows in followed.items():
        poll = polls.get(place) or Poll(*place)
        if poll.due_at <= tx.now:
            await _send_look(tx, poll, rows)
        times.append(poll.due_at)
    return min(times) - tx.now if times else None


async def _send_look(tx: Tx, poll: Poll, rows: list[PullRow]) -> None:
    asked = [
        Followed(
            item=row.item,
            revision=record.revision,
            pull=record.pull,
            base_tip=record.base_tip,
            ours=record.pushes.ours,
            heard=record.heard,
            due=rules.due(record, tx.now),
        )
        for row in rows
        if (record := row.record).pull
    ]
    if poll.errand:
        await errands.forget(tx, poll.errand)
    poll.errand, poll.due_at = new_id(), tx.now + _LOOK_LIFE
    look = LookAtForge(project=poll.project, pulls=tuple(asked))
    await errands.send(tx, poll.errand, poll.host, look, _LOOK_LIFE)
    await tx.run(SAVE_POLL, **vars(poll))


async def _take_news(
    tx: Tx, errand: SentErrand, asked: LookAtForge, answer: ForgeNews | Refusal
) -> None:
    await errands.forget(tx, errand.id)
    if not (poll := await tx.first(GET_POLL, host=errand.host, project=asked.project)):
        return
    if isinstance(answer, Refusal):
        answer = ForgeNews(trouble=Trouble(text=str(answer), lasting=True), again_in=60)
    for seen in answer.pulls:
        await _take_look(tx, seen)
    trouble = await intake.read_new(tx, poll, answer.issues) or answer.trouble
    if trouble and trouble.lasting and not poll.alerted:
        poll.alerted = True
        await intake.tell_owner(tx, poll.project, trouble.text)
    poll.alerted = poll.alerted and trouble is not None
    poll.trouble = trouble.text if trouble else None
    poll.errand, poll.due_at = None, tx.now + answer.again_in
    await tx.run(SAVE_POLL, **vars(poll))
    tx.ring(pulls.TOPIC)


async def _take_look(tx: Tx, seen: Seen) -> None:
    thread = await threads.load(tx, seen.item)
    row = await pulls.load(tx, thread)
    if not (row and row.live) or thread.closed:
        return
    before = row.record
    if before.revision != seen.revision or (before.wish and before.wish.errand):
        return  # A push has overtaken this look, or is about to.
    row.record = after = rules.after_look(before, seen, tx.now)
    if step := rules.ending(seen, busy=bool(thread.run), merged_here=thread.merged):
        row.live, after.wish, after.trouble, after.unanswered = False, None, None, ()
    elif seen.feedback:
        after.told_after = await pulls.last_reporter(tx, thread.id)
        after.unanswered = tuple(
            dict.fromkeys((*after.unanswered, *map(wording.phrase, seen.feedback)))
        )
    await pulls.save(tx, row)
    if step:
        await _end(tx, thread, seen, step)
    elif seen.feedback:
        await _tell_worker(tx, thread, seen, others_pushed=seen.pull.head not in after.pushes.ours)
    if (before.pull, before.ci, before.conflicts) != (after.pull, after.ci, after.conflicts):
        tx.ring("events")


async def _tell_worker(tx: Tx, thread: Thread, seen: Seen, *, others_pushed: bool) -> None:
    """The forge's words reach the worker as quotations, so what to do is a message of cruxd's."""
    for feedback in seen.feedback:
        name = f"@{feedback.name}" if feedback.kind == "comment" else _FORGE
        await sending.send(tx, thread, Sender(name, "forge"), wording.message(feedback), wake=False)
    task = wording.task_for(seen.pull, seen.feedback, others_pushed=others_pushed)
    await sending.send(tx, thread, publishing.CRUXD, task, why="answering its pull request")
    await threads.save(tx, thread)


async def _end(tx: Tx, thread: Thread, seen: Seen, step: str) -> None:
    pull = seen.pull
    if step == "drop":
        note = f"The pull request {pull.url} was closed without being merged."
        await close(tx, thread, _FORGE, note=note, status="its pull request was closed", drop=True)
    elif step == "keep":
        cause = f"The pull request {pull.url} was merged, and the thread has work that it lacks."
        await publishing.ask_owner(tx, thread, cause)
        await threads.save(tx, thread)
    else:
        await merged.record(
            tx, thread, head=pull.head, into=pull.base, commit=pull.merge_commit, actor=_FORGE
        )
        thread, note = await threads.load(tx, thread.id), f"The pull request {pull.url} was merged."
        await close(tx, thread, _FORGE, note=note, status="its pull request was merged", drop=False)


FOLLOW_UPS: list[errands.FollowUp] = [_take_news]
