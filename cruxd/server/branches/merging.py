"""Has a thread's host merge its branch, and records the merge on the thread."""

from cruxd.protocol.branches.merging import Merge, MergeAnswer, MergeBranch
from cruxd.protocol.branches.routes import MergeResult
from cruxd.protocol.changes.facts import COORDINATOR, Evidence
from cruxd.server.changes import changes, claims, evidence, ledger, roster, turns
from cruxd.server.changes.policy import gates, wording
from cruxd.server.hosts import errands
from cruxd.server.hosts.queries import SentErrand
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal


async def merge(tx: Tx, caller: Caller, op: Merge) -> MergeResult | Pending[MergeResult]:
    thread, expect = await threads.load(tx, op.item, caller), None
    asked = await errands.exists(tx, op.errand)
    if thread.change and not asked:
        change = await turns.up_to_date(tx, op.item)
        changes.require(change, "merge", "merged")
        expect = change.head  # the evidence is for this commit, and so is the merge
    if not (thread.branch and thread.host):
        raise Refusal(f"#{op.item} has no branch to merge: no run of it has had a worktree.")
    if thread.run and not asked:
        raise Refusal(
            f"#{op.item} has an open run, which may yet change its branch.\n"
            f"`cruxd wait {op.item}` follows it, and `cruxd cancel {op.item}` ends it.",
            "run_open",
        )
    details = MergeBranch(
        item=op.item,
        project=thread.project,
        title=thread.title or thread.line,
        into=op.into,
        expect=expect,
        actor=caller.name,
        by_lead=roster.is_lead_not_user(caller, "merge"),
    )
    answer = await errands.ask(tx, op.errand, thread.host, details)
    about: MergeResult = {
        "item": op.item,
        "errand": op.errand,
        "branch": thread.branch,
        "status": None,
    }
    if isinstance(answer, Pending):
        return Pending(about, answer.recheck)
    return {**about, **answer}


async def _take_answer(
    tx: Tx, errand: SentErrand, asked: MergeBranch, answer: MergeAnswer | Refusal
) -> None:
    thread = await threads.load(tx, asked.item)
    if thread.change:
        await changes.touch(tx, thread.id)  # a refusal may mean that its branch has moved
    if not isinstance(answer, Refusal):
        await record(tx, thread, answer, asked.actor)


async def record(tx: Tx, thread: Thread, answer: MergeAnswer, actor: str) -> None:
    """Records a merge. `already` counts as one: the host may have died before it could answer."""
    merged = answer["status"] in ("merged", "already")
    if merged and thread.merged != answer["head"]:
        thread.merged = answer["head"]
        commit = f" as {answer['commit'][:12]}" if answer["commit"] else ""
        text = f"{thread.branch} is merged into {answer['into']}{commit}."
        await threads.post(tx, thread, "merged", actor, text)
        await threads.save(tx, thread)
    if thread.change:
        found = Evidence(
            gate="merge",
            head=answer["head"],
            passed=merged,
            at=tx.now,
            detail="" if merged else answer["detail"],
            commit=(answer["commit"] or answer["head"]) if merged else None,
            into=answer["into"],
        )
        await _record_on_change(tx, thread.id, found)


async def _record_on_change(tx: Tx, item: int, found: Evidence) -> None:
    """Tells the claim's holder of a failure once per commit, however often the merge is tried."""
    before = gates.latest(await changes.load(tx, item), "merge")
    if before and (before.passed, before.into) == (found.passed, found.into):
        return
    await evidence.record(tx, item, found)
    change = await changes.load(tx, item)
    if not found.passed and change.claim and change.claim.looping:
        agent, text = change.claim.agent, wording.next_step(change)
        await claims.tell(tx, change, agent, COORDINATOR, text)
        key = f"step/{item}/{change.progress}"
        await ledger.enter(tx, key, item, "Message", "merge", f"to {agent}: {text}")


FOLLOW_UPS: list[errands.FollowUp] = [_take_answer]
HANDLERS: list[Handler] = [merge]
