"""The brief of a new conversation on a thread that has a past."""

from cruxd.contract.brief import extended
from cruxd.contract.letters import byline
from cruxd.server.messages.queries import LAST_TO_WORK, SAID_LATELY
from cruxd.server.store import Tx
from cruxd.server.threads.threads import Thread
from cruxd.system.markdown import quoted

_POSTS = 60
_LONGEST_POST = 6000
_LONGEST = 60_000


async def brief(tx: Tx, thread: Thread) -> str:
    """The task, what has been said, and the state of the worktree.

    Waiting messages are left out, because every run is given those whole.
    """
    return extended(thread.text, await _said(tx, thread), await _worktree(tx, thread))


async def _said(tx: Tx, thread: Thread) -> str:
    remarks = await tx.all(SAID_LATELY, item=thread.id, limit=_POSTS, longest=_LONGEST_POST)
    told: list[str] = []
    for remark in remarks:
        if sum(map(len, told)) < _LONGEST:
            who = byline(remark.actor, remark.kind)
            told.append(f"{remark.type}, by {who}:\n{quoted(remark.text + ' …' * remark.cut)}")
    if not told:
        return ""
    opening = (
        "This thread has a past, which your conversation does not hold. These are its latest "
        f"posts, oldest first. `crux show {thread.id}` has them all, uncut."
    )
    return "\n\n".join([opening, *reversed(told)])


async def _worktree(tx: Tx, thread: Thread) -> str:
    if not thread.branch:
        return ""
    last = await tx.first(LAST_TO_WORK, item=thread.id)
    left = last and last.outcome
    facts = (
        f"The work so far is in your worktree, on the branch {thread.branch}.",
        thread.base and f"It began at {thread.base[:12]}.",
        left and left.diffstat and f"The last run left it at {left.diffstat}.",
        left and left.dirty and "Some of that is not committed.",
        "Look at `git status` and `git log` before you go on.",
    )
    return " ".join(fact for fact in facts if isinstance(fact, str))
