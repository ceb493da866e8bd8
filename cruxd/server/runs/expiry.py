"""Starts a thread's work again in a new conversation, when the one to resume has gone.

A host usually sees beforehand that a transcript has expired, and starts afresh within the same run.
This is for when only the agent CLI could tell.
"""

from dataclasses import replace

from cruxd.agents.registry import AGENTS
from cruxd.contract.outcome import Outcome
from cruxd.server.runs import queue
from cruxd.server.runs.queries import FORGET_CONVERSATIONS
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread


def explains(run: Run, outcome: Outcome) -> bool:
    """Whether a worker died because its agent CLI no longer had the conversation."""
    agent, said = AGENTS.get(outcome.cli), f"{outcome.error or ''}\n{outcome.stderr or ''}"
    resumed = run.kind == "worker" and run.resume_run and outcome.cause and not outcome.turns
    return bool(resumed and agent and agent.lost_conversation(said))


def was_replaced(run: Run) -> bool:
    """Whether an ended run did nothing but find that out, so that another has taken its place."""
    return bool(run.outcome and _replaceable(run, run.outcome) and explains(run, run.outcome))


def _replaceable(run: Run, outcome: Outcome) -> bool:
    return not (run.foreground or outcome.cancel)


async def start_afresh(tx: Tx, thread: Thread, run: Run, outcome: Outcome) -> None:
    """The new run resumes nothing, so this cannot repeat. The caller saves the thread."""
    await tx.run(FORGET_CONVERSATIONS, item=thread.id)
    if thread.closed or not _replaceable(run, outcome):
        return
    before, sequel = replace(run, session_id=None), queue.Sequel(run.origin)
    new = await queue.go_on(tx, thread, before, run.brief, unattended=run.unattended, sequel=sequel)
    why = "starting a new conversation, as the old one has gone"
    await threads.post(tx, thread, "spawned", "supervisor", why, run=new.id)
