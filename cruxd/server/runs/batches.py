"""Queues a batch of tasks in one transaction, less those that are under way already."""

from cruxd.protocol.runs.batches import SpawnMany
from cruxd.protocol.runs.routes import Batch
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.handlers import spawn
from cruxd.server.runs.queries import ADD_TASK_FILE, OPEN_THREAD_OF_TASK
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal


async def spawn_many(tx: Tx, caller: Caller, op: SpawnMany) -> Batch:
    batch: Batch = {"queued": [], "skipped": []}
    items: list[int] = []
    for task in op.tasks:
        known = task.fingerprint and not op.again
        if known and (item := await tx.first(OPEN_THREAD_OF_TASK, fingerprint=task.fingerprint)):
            batch["skipped"].append({"name": task.name, "item": item})
            items.append(item)
            continue
        try:
            if max(task.after, default=-1) >= len(items):
                raise Refusal("A task can wait only for those before it.", "invalid")
            after = (*task.spawn.waits_for, *(items[place] for place in task.after))
            queued = await spawn(tx, caller, task.spawn.model_copy(update={"after": after}))
        except Refusal as refusal:
            raise Refusal(f"{task.name}: {refusal}\nNothing was queued.", refusal.code) from None
        if task.fingerprint:
            await tx.run(ADD_TASK_FILE, item=queued["item"], fingerprint=task.fingerprint)
        batch["queued"].append({**queued, "name": task.name})
        items.append(queued["item"])
    return batch


HANDLERS: list[Handler] = [spawn_many]
