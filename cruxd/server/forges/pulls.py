"""Loads and saves what is known of a thread's pull request, and describes it to clients."""

from cruxd.protocol.forges.routes import PullRequest, ThreadOnForge
from cruxd.server.forges.queries import (
    GET_POLL,
    GET_PULL,
    LATEST_REPORTS,
    LIVE_PULLS,
    READING_OF_THREAD,
    SAVE_PULL,
    PullRow,
)
from cruxd.server.store import Tx
from cruxd.server.threads.threads import Thread

TOPIC = "forges"


async def load(tx: Tx, thread: Thread) -> PullRow | None:
    """A thread that has moved to another project has left its pull request behind."""
    row = await tx.first(GET_PULL, item=thread.id)
    return row if row and row.project == thread.project else None


async def save(tx: Tx, row: PullRow) -> None:
    await tx.run(SAVE_PULL, **vars(row) | {"record": row.record.model_dump_json()})


async def last_reporter(tx: Tx, item: int) -> str | None:
    return next((each.run for each in await tx.all(LATEST_REPORTS, item=item)), None)


async def described(tx: Tx, row: PullRow | None) -> PullRequest | None:
    if not (row and (pull := row.record.pull)):
        return None
    poll = await tx.first(GET_POLL, host=row.host, project=row.project) if row.live else None
    trouble = row.record.trouble or (poll.trouble if poll else None)
    if pull.state == "open" and not row.live:
        trouble = "It is no longer followed, so this is how it last stood."
    return PullRequest(
        number=pull.number,
        url=pull.url,
        state=pull.state,
        draft=pull.draft,
        branch=pull.branch,
        base=pull.base,
        head=pull.head,
        ci=row.record.ci,
        conflicts=list(row.record.conflicts),
        trouble=trouble,
    )


async def open_urls(tx: Tx) -> dict[int, str]:
    """The address of each pull request that is followed, by its thread."""
    rows = await tx.all(LIVE_PULLS)
    return {row.item: pull.url for row in rows if (pull := row.record.pull) and not row.abandoned}


async def left_to_reviewers(tx: Tx, thread: Thread) -> str | None:
    """Work that others are reviewing is merged on the forge, unless the owner names it."""
    row = await load(tx, thread)
    if row and row.live and row.record.pull:
        return f"It has an open pull request, {row.record.pull.url}."
    return None


async def of_thread(tx: Tx, thread: Thread) -> ThreadOnForge:
    row = await load(tx, thread)
    issue = await tx.first(READING_OF_THREAD, item=thread.id)
    return ThreadOnForge(
        pull_request=await described(tx, row),
        publishing=bool(row and row.live and row.record.wish),
        issue=issue.url if issue else None,
    )
