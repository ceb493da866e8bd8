"""Queues a batch of tasks in one transaction, less those that are under way already."""

from collections.abc import Sequence

from cruxd.protocol.runs.batches import SpawnMany, Task
from cruxd.protocol.runs.routes import Batch
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.opening import spawn
from cruxd.server.runs.queries import ADD_TASK_FILE, OPEN_THREAD_OF_TASK
from cruxd.server.siblings import records as siblings
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal


async def spawn_many(tx: Tx, caller: Caller, op: SpawnMany) -> Batch:
    batch: Batch = {"queued": [], "skipped": []}
    items: list[int] = []
    attempts: dict[int, list[int]] = {}  # For each task that has siblings, all of their threads.
    for task in op.tasks:
        known = task.fingerprint and not op.again
        if known and (item := await tx.first(OPEN_THREAD_OF_TASK, fingerprint=task.fingerprint)):
            batch["skipped"].append({"name": task.name, "item": item})
            items.append(item)
            continue
        try:
            if max(task.after, default=-1) >= len(items):
                raise Refusal("A task can wait only for those before it.", "invalid")
            if task.sibling_of is not None:
                _check_sibling(task, op.tasks[: len(items)])
            after = (*task.spawn.waits_for, *(items[place] for place in task.after))
            queued = await spawn(tx, caller, task.spawn.model_copy(update={"after": after}))
        except Refusal as refusal:
            raise Refusal(f"{task.name}: {refusal}\nNothing was queued.", refusal.code) from None
        if task.fingerprint:
            await tx.run(ADD_TASK_FILE, item=queued["item"], fingerprint=task.fingerprint)
        batch["queued"].append({**queued, "name": task.name})
        items.append(queued["item"])
        if task.sibling_of is not None:
            attempts.setdefault(task.sibling_of, [items[task.sibling_of]]).append(queued["item"])
    for group in attempts.values():
        await siblings.join(tx, group)
    return batch


def _check_sibling(task: Task, earlier: Sequence[Task]) -> None:
    first = earlier[task.sibling_of or 0 :][:1]
    pair = (*first, task)
    alike = first and first[0].sibling_of is None and first[0].spawn.project == task.spawn.project
    if not alike or any(t.spawn.in_place or t.fingerprint or not t.spawn.new for t in pair):
        raise Refusal(
            "Siblings are new threads of one project, each with a worktree of its own, and each "
            "names the first of them.",
            "invalid",
        )


HANDLERS: list[Handler] = [spawn_many]
