"""Has a thread's host push its branch and open its pull request, and takes the host's answer.

Two things can ask for that: a human's `pr`, and checks that have settled. Either leaves a wish in
the thread's record. The wish is sent as an errand, and is sent again until a host has settled it.
"""

from itertools import takewhile

from cruxd.protocol.base import new_id
from cruxd.protocol.checks.routes import Checks
from cruxd.protocol.forges.errands import Answer, PublishBranch, Published, Pull
from cruxd.protocol.forges.operations import OpenPull
from cruxd.protocol.forges.routes import PublishStatus, PullResult
from cruxd.server.checks import flow, records
from cruxd.server.forges import pulls, rules, wording
from cruxd.server.forges.queries import GET_PULL, LATEST_REPORTS, READING_OF_THREAD, PullRow
from cruxd.server.forges.rules import Record, Result, Wish
from cruxd.server.hosts import errands, hosts
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.runs.queries import LAST_WORKER
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import ANSWER_NEED, NEEDS_OF
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

CRUXD = Sender("supervisor", "cruxd")
_ERRAND_LIFE = 1800  # seconds, after which a wish that has had no answer is sent again
_MOST_REPORTS = 5


async def open_pull(tx: Tx, caller: Caller, op: OpenPull) -> PullResult | Pending[PullResult]:
    if caller.kind != "human":
        raise Refusal("Only the user may open a pull request. Ask with `crux need`.", "forbidden")
    tx.watch("events")
    thread = await threads.load(tx, op.item, caller)
    row = await pulls.load(tx, thread)
    reply = PullResult(
        item=op.item,
        errand=op.errand,
        status=None,
        detail="",
        pull_request=await pulls.described(tx, row),
    )
    if row and (result := row.record.result) and result.request == op.errand:
        return {**reply, "status": result.status, "detail": result.detail}
    if not (row and row.record.wish and row.record.wish.request == op.errand):
        await _require_finished_work(tx, thread)
        checks = await records.of(tx, thread.id)
        if thread.run or (checks and not checks["settled"]):
            return Pending(reply, 5)  # The description is to say how the checks went.
        wish = Wish(head=op.expect, actor=caller.name, draft=op.draft, request=op.errand)
        wish.checked = checks["head"] if checks else None
        thread.human_spoke()
        await threads.save(tx, thread)
        await _wish(tx, thread, row, wish)
    host = await hosts.load(tx, thread.host or "")
    if not host or host.unreachable:
        detail = "Its host is unreachable. The branch will be pushed when that is back."
        return {**reply, "status": "waiting", "detail": detail}
    return Pending(reply, hosts.UNREACHABLE_AFTER)


async def _require_finished_work(tx: Tx, thread: Thread) -> None:
    if thread.closed:
        raise Refusal(
            f"#{thread.id} is {thread.state}, so nobody would follow its pull request.\n"
            f"Reopen it first, with `cruxd accept {thread.id} --reopen`.",
            "thread_closed",
        )
    if not (thread.branch and thread.host):
        raise Refusal(f"#{thread.id} has no branch to push: no run of it has had a worktree.")
    if (run := await threads.open_run(tx, thread)) and not run.unattended:
        raise Refusal(
            f"#{thread.id} has an open run, which may yet change its branch.\n"
            f"`cruxd wait {thread.id}` follows it, and `cruxd cancel {thread.id}` ends it.",
            "run_open",
        )


async def on_settled(tx: Tx, thread: Thread, checks: Checks) -> None:
    row = await pulls.load(tx, thread)
    if thread.closed or not (row or await _opens_unasked(tx, thread)):
        return None
    wished = row.record.wish if row and row.live else None
    if row and wished and wished.awaits_checks:
        return await send(tx, thread, row)  # What a human asks for is pushed even if they failed.
    if wished and wished.actor and checks["head"] in (wished.head, wished.checked):
        return None  # A human's request for the same commit is under way.
    last = await tx.first(LAST_WORKER, item=thread.id)
    step = rules.after_checks(
        row.record if row and row.live else None,
        checks,
        # A pull request that has ended is replaced only at a human's request.
        opens=not (row and row.record.pull) and await _opens_unasked(tx, thread),
        reported=last.id if last and last.ending == "reported" else None,
    )
    if step == "publish":
        wish = Wish(head=checks["head"], actor=None, draft=bool(wished and wished.draft))
        wish.checked = wish.head
        await _wish(tx, thread, row, wish)
    elif step == "ask_owner":
        cause = f"Its answer to the pull request did not pass the checks. {checks['summary']}"
        await ask_owner(tx, thread, cause)
        await threads.save(tx, thread)


async def _opens_unasked(tx: Tx, thread: Thread) -> bool:
    """A change has gates of its own, and among siblings it is the owner who chooses."""
    host = await hosts.load(tx, thread.host) if thread.host else None
    automation = host and host.offer and host.offer.forges.get(thread.project)
    if not (automation and automation.opens_pulls) or thread.change:
        return False
    return not any([await reason(tx, thread) for reason in tx.hooks.left_to_owner])


async def _wish(tx: Tx, thread: Thread, row: PullRow | None, wish: Wish) -> None:
    assert thread.host
    record = row.record if row else Record(key=new_id())
    if record.wish and record.wish.errand:
        await errands.forget(tx, record.wish.errand)
    record.wish = wish
    await send(tx, thread, PullRow(thread.id, thread.project, thread.host, True, record))


async def send(tx: Tx, thread: Thread, row: PullRow) -> None:
    """Sends the row's wish to its host, and saves the row."""
    record, wish = row.record, row.record.wish
    assert wish
    newest_first = await tx.all(LATEST_REPORTS, item=thread.id)
    # The reports of an earlier conversation may describe work that has since been thrown away.
    began = next((n for n, each in enumerate(newest_first) if each.began), len(newest_first))
    reports = [each.report for each in newest_first[: began + 1]][::-1]
    answer = None
    since = list(takewhile(lambda each: each.run != record.told_after, newest_first))
    if record.unanswered and since:  # A fix round's report follows that of the answer itself.
        text = "\n\n".join(each.report for each in reversed(since))
        answer = Answer(run=since[0].run, report=text, to=record.unanswered)
    issue = await tx.first(READING_OF_THREAD, item=thread.id)
    details = PublishBranch(
        item=thread.id,
        project=thread.project,
        key=record.key,
        head=wish.head,
        checked=wish.checked,
        began_at=thread.base,
        automatic=wish.actor is None,
        draft=wish.draft,
        number=record.pull.number if record.pull else None,
        pushes=record.pushes,
        title=thread.title or thread.line,
        reports=(*reports[:1], *reports[1:][1 - _MOST_REPORTS :]),
        checks=wording.checks(await records.of(tx, thread.id)),
        closes=issue.number if issue and issue.project == thread.project else None,
        answer=answer,
    )
    if wish.errand:
        await errands.forget(tx, wish.errand)
    wish.errand, wish.retry_at, wish.awaits_checks = new_id(), tx.now + _ERRAND_LIFE, False
    await errands.send(tx, wish.errand, row.host, details, _ERRAND_LIFE)
    await pulls.save(tx, row)
    tx.ring(pulls.TOPIC)


async def _take_answer(
    tx: Tx, errand: SentErrand, asked: PublishBranch, answer: Published | Refusal
) -> None:
    await errands.forget(tx, errand.id)
    if isinstance(answer, Refusal):
        answer = Published(status="refused", detail=str(answer), pushes=asked.pushes)
    thread, row = await threads.load(tx, asked.item), await tx.one(GET_PULL, item=asked.item)
    record, wish = row.record, row.record.wish
    if not (wish and wish.errand == errand.id):
        return
    record.revision += 1
    if answer.status == "later" and not record.trouble:
        text = f"The push has to wait, and will be tried again. {answer.detail}"
        await threads.post(tx, thread, "pull_request", CRUXD.name, text)
    record.wish, record.trouble = None, answer.detail or None
    if answer.pull:
        await _note_push(tx, thread, record, answer, answer.pull, wish.actor)
    record.pushes = answer.pushes

    status: PublishStatus = "waiting"
    if answer.status in ("opened", "updated"):
        status = "opened" if answer.status == "opened" else "updated"
        if asked.answer:
            record.unanswered = record.unanswered[len(asked.answer.to) :]
        await _withdraw_needs(tx, thread)
    elif answer.status == "later":
        retry = {"head": answer.head, "errand": None, "retry_at": tx.now + answer.retry_in}
        record.wish = wish.model_copy(update=retry)
    elif answer.status == "unchecked":
        record.wish = await _check_first(tx, thread, wish, answer.head)
    elif answer.status == "diverged":
        text = wording.merge_theirs(answer.detail, answer.pushes.theirs)
        await sending.send(tx, thread, CRUXD, text, why="merging what others have pushed")
    else:
        status = "refused"
        # A human who has been told "waiting" is no longer there to hear a refusal.
        heard = wish.request and not (record.result and record.result.request == wish.request)
        if heard or (answer.status == "stale" and not wish.actor):
            record.trouble = None
        else:
            await ask_owner(tx, thread, answer.detail)
    if wish.request and answer.status != "unchecked":
        record.result = Result(request=wish.request, status=status, detail=answer.detail)
    row.live = record.is_open or status == "waiting"
    await pulls.save(tx, row)
    await threads.save(tx, thread)
    tx.ring(pulls.TOPIC)
    tx.ring("events")


async def _check_first(tx: Tx, thread: Thread, wish: Wish, head: str | None) -> Wish | None:
    """Starts the checks, and returns the wish that is to wait for them.

    Only a human's wish waits. Checks that pass will make an automatic one again.
    """
    checks = await records.load(tx, thread.id)
    if not checks.running:  # Otherwise the end of that run starts them.
        checks.facts.chasing = wish.actor is None
        await flow.begin(tx, checks)
    if wish.actor is None:
        return None
    waiting = {"awaits_checks": True, "errand": None, "retry_at": tx.now + flow.JOB_LIFE}
    return wish.model_copy(update={"head": head, "checked": head, **waiting})


async def _note_push(
    tx: Tx, thread: Thread, record: Record, answer: Published, pull: Pull, actor: str | None
) -> None:
    assert answer.head
    text = None
    if not record.pull or record.pull.number != pull.number:
        text, record.heard = f"Opened the pull request {pull.url}.", ()
    elif record.pushes.ours[-1:] != (answer.head,):
        text = f"Pushed {answer.head[:12]} to the pull request {pull.url}."
    if text:
        record.ci, record.conflicts, record.changed_at = "none", (), tx.now
        await threads.post(tx, thread, "pull_request", actor or CRUXD.name, text)
    record.pull, record.read_at = pull.model_copy(update={"head": answer.head}), 0
    if not (thread.closed or thread.run or thread.open_needs):
        thread.status = f"pull request {pull.number} is open"


async def ask_owner(tx: Tx, thread: Thread, cause: str) -> None:
    """Raises a need for work that was not pushed, in place of any other. Save the thread after."""
    question = wording.not_pushed(thread.id, cause)
    asked = await tx.all(NEEDS_OF, item=thread.id)
    if not (thread.closed or any(need.question == question for need in asked)):
        await _withdraw_needs(tx, thread)
        await threads.raise_need(tx, thread, "decide", question, CRUXD.name)
        thread.status = one_line(f"needs you: {cause}")


async def _withdraw_needs(tx: Tx, thread: Thread) -> None:
    for need in await tx.all(NEEDS_OF, item=thread.id):
        if need.actor == CRUXD.name and wording.NOT_PUSHED in need.question:
            await tx.run(ANSWER_NEED, id=need.id, answer=None, actor=CRUXD.name)
            thread.open_needs -= 1
            thread.move("answer")


FOLLOW_UPS: list[errands.FollowUp] = [_take_answer]
HANDLERS: list[Handler] = [open_pull]
