"""Has a thread's host merge its branch, and records the merge on the thread."""

from cruxd.protocol.merging import Merge, MergeBranch
from cruxd.server import hosts, threads
from cruxd.server.hub import Caller, Pending, handles
from cruxd.server.store import Row, Tx
from cruxd.server.threads import Thread
from cruxd.system.errors import Refusal


@handles
async def merge(tx: Tx, caller: Caller, op: Merge) -> Row | Pending | Refusal:
    thread = await threads.load(tx, op.item, caller)
    if not caller.is_human(op):
        raise Refusal(f"Only the user may merge. Ask with `crux need --item {op.item}`.", 403)
    if not (thread.branch and thread.host):
        raise Refusal(f"#{op.item} has no branch to merge: no run of it has had a worktree.")
    asked = await tx.first("hosts.errand", id=op.errand)
    if thread.run and not asked:
        raise Refusal(
            f"#{op.item} has an open run, which may yet change its branch.\n"
            f"`cruxd wait {op.item}` follows it, and `cruxd cancel {op.item}` ends it."
        )
    if asked and not asked["reply"]:
        # Tests outlast an errand's life. Sent afresh, it reaches a host that has restarted.
        await tx.run("hosts.forget_errand", id=op.errand)

    title = thread.title or thread.line
    details = MergeBranch(item=op.item, project=thread.project, title=title, into=op.into)
    answer = await hosts.ask(tx, op.errand, thread.host, "merge_branch", **details.model_dump())
    about = {"item": op.item, "errand": op.errand, "branch": thread.branch}
    if isinstance(answer, Pending):
        return Pending(about | {"status": None}, answer.recheck)
    if isinstance(answer, Refusal):
        return answer
    await record(tx, thread, answer, caller.byline(op))
    return {**about, **answer}


async def record(tx: Tx, thread: Thread, answer: Row, actor: str) -> None:
    """Safe to repeat. `already` counts, as an earlier asker may have hung up before the answer."""
    if answer["status"] in ("merged", "already") and thread.merged != answer["head"]:
        thread.merged = answer["head"]
        commit = f" as {answer['commit'][:12]}" if answer["commit"] else ""
        text = f"{thread.branch} is merged into {answer['into']}{commit}."
        await threads.post(tx, thread, "merged", actor, text)
        await threads.save(tx, thread)
