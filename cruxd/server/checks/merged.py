"""Records that a thread's work is in its target, whoever merged it and however they did."""

from cruxd.protocol.checks.errands import Sight
from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.checks import evidence, records
from cruxd.server.runs import dependants
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread


async def record(
    tx: Tx,
    thread: Thread,
    *,
    head: str,
    into: str,
    commit: str | None,
    actor: str,
    target: str | None = None,
    remarks: str = "",
) -> None:
    """Saves the thread, which must be loaded again afterwards.

    `target` is a commit of the local branch that has the work. Leave it out for a merge that was
    made elsewhere, and no host will then take the thread for unmerged.
    """
    news, thread.merged = thread.merged != head, head
    await threads.save(tx, thread)
    if news:
        where = f" as {commit[:12]}" if commit and commit != head else ""
        text = f"{thread.branch} is merged into {into}{where}. {remarks}".rstrip()
        await threads.post(tx, thread, "merged", actor, text)
    found = Evidence(
        gate="merge", head=head, passed=True, at=tx.now, commit=commit or head, into=into
    )
    await evidence.record(tx, thread.id, found, post=bool(thread.change))
    checks = await records.load(tx, thread.id)
    known = checks.facts.sight
    checks.facts.sight = Sight(
        head=head,
        into=into,
        target=target,
        has_work=True,
        merged_as=commit or head,
        guarded=known.guarded,
        unsaved=known.unsaved if known.merged_as else None,
    )
    await records.save(tx, checks)
    await dependants.release(tx, await threads.load(tx, thread.id))
    for hook in tx.hooks.on_merged if news else ():
        await hook(tx, await threads.load(tx, thread.id), actor)
