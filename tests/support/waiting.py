"""For tests of long polls, in this process."""

import asyncio


async def eventually(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.005)


async def parked(office, op):
    """Starts a long poll, and returns its task once it has looked and found nothing."""
    before = _listeners(office)
    task = asyncio.create_task(office.do(op))
    await eventually(
        lambda: task.done() or any(listener._waiter for listener in _listeners(office) - before)
    )
    assert not task.done(), task.result()
    return task


def _listeners(office):
    topics = office.db._topics.values()
    return {listener for topic in topics for listener in (*topic.watchers, *topic.line)}
