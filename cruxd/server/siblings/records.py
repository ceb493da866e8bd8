"""Records which threads are attempts at one task."""

from collections.abc import Iterable, Sequence

from cruxd.server.siblings.queries import ADD_SIBLING, SIBLINGS_AMONG
from cruxd.server.store import Tx
from cruxd.server.store.sql import as_keys
from cruxd.server.threads import threads


async def join(tx: Tx, items: Sequence[int]) -> None:
    for item in items:
        await tx.run(ADD_SIBLING, item=item, eldest=items[0])
        others = named(other for other in items if other != item)
        text = f"The same task is being tried in {others}. Merging one drops the others."
        await threads.post(tx, await threads.load(tx, item), "note", "supervisor", text)


async def of_many(tx: Tx, items: Iterable[int]) -> dict[int, list[int]]:
    """The other attempts at each thread's task. A thread that has none is left out."""
    found: dict[int, list[int]] = {}
    for pair in await tx.all(SIBLINGS_AMONG, items=as_keys(items)):
        found.setdefault(pair.item, []).append(pair.sibling)
    return found


async def of(tx: Tx, item: int) -> list[int]:
    return (await of_many(tx, [item])).get(item, [])


def named(items: Iterable[int]) -> str:
    return ", ".join(f"#{item}" for item in items)
