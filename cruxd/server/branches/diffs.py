"""Has a thread's host read its work."""

from cruxd.protocol.branches.diffs import Diff, DiffBranch
from cruxd.protocol.branches.routes import Review
from cruxd.server.checks import records
from cruxd.server.hosts import errands
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal


async def diff(tx: Tx, caller: Caller, op: Diff) -> Review | Pending[Review]:
    thread = await threads.load(tx, op.item, caller)
    if not (thread.branch and thread.host):
        raise Refusal(
            f"#{op.item} has had no worktree, so it has no branch of its own.\n"
            "For work done in place, run `git diff` in the checkout."
        )
    details = DiffBranch(
        project=thread.project,
        subject=records.subject(await records.load(tx, op.item)),
        neighbours=await records.neighbours(tx, thread.project),
        **op.model_dump(exclude={"item", "errand", "wait"}),
    )
    return await errands.ask(tx, op.errand, thread.host, details)


HANDLERS: list[Handler] = [diff]
