"""Sends a message to a thread, from any kind of sender and whatever the thread is doing."""

from collections.abc import Sequence
from typing import NamedTuple

from cruxd.agents.registry import AGENTS
from cruxd.contract.access import EDITORS
from cruxd.contract.outcome import INTERRUPTED, UNNAMED_CLI, Cancel
from cruxd.protocol.messages.routes import Delivery
from cruxd.protocol.runs.operations import Options
from cruxd.server.messages import attachments, inbox, recap
from cruxd.server.messages.inbox import Sender
from cruxd.server.messages.queries import CREW_MEMBER_ON, WAKING_KINDS
from cruxd.server.runs import queue, unasked
from cruxd.server.runs.queries import ASK_TO_STOP
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread

_RESUMING = "resuming"
_GO_ON = "Go on with this thread's task, and act on the messages below."


class Sent(NamedTuple):
    message: int
    delivery: Delivery


async def send(
    tx: Tx,
    thread: Thread,
    sender: Sender,
    text: str,
    *,
    type: str = "message",
    topic: str = "activities",
    wake: bool = True,
    why: str = _RESUMING,
    member: str | None = None,
    question: str | None = None,
    files: Sequence[str] = (),
) -> Sent:
    """Posts the text on the thread, and sees that a worker hears it. Save the thread afterwards.

    Without `wake`, the message starts no run of its own. `why` is what the thread says of a run
    that it does start, and `question` is the need that it answers. A crew member that is on the
    thread, or is named as `member`, hears it in its present turn or is given another.
    """
    run = await threads.open_run(tx, thread)
    wake = wake and not thread.closed
    # A crew member's thread is woken by giving that member a turn, and not by starting a worker.
    if wake and thread.change and not (member or (run and run.kind == "worker")):
        member = await tx.first(CREW_MEMBER_ON, item=thread.id)
    wakes: inbox.Wakes = "no" if member or not wake else "always" if run and run.cancel else "yes"
    event = await threads.post(tx, thread, type, sender.name, text, topic=topic, recipient=member)
    await inbox.add(tx, thread, event, sender, wakes, question)
    await attachments.attach(tx, thread.id, event, files)
    if run:
        return Sent(event, _delivery_to(run))
    if wake and (started := await wake_up(tx, thread, why, counted=sender.kind == "agent")):
        return Sent(event, "resumed" if started.resume_run else "started")
    return Sent(event, "resumed" if member else "waiting")


def _delivery_to(run: Run) -> Delivery:
    if run.kind == "review":
        return "waiting"
    if run.cancel or run.state == "queued":
        return "interrupting" if run.cancel else "queued"
    agent = AGENTS.get(run.cli or UNNAMED_CLI)
    return "running" if agent and agent.hook else "after_turn"


async def wake_up(
    tx: Tx, thread: Thread, why: str = _RESUMING, *, counted: bool = False
) -> Run | None:
    """Queues a run for the messages that want one, if the thread is at rest.

    `counted` says that an agent asked for this run, and that its request has been counted.
    """
    if thread.run or thread.closed or not thread.unheard:
        return None
    if not (kinds := await tx.all(WAKING_KINDS, item=thread.id)):
        return None
    unattended = "human" not in kinds
    if unattended and not counted:
        return await unasked.queue_run(tx, thread, _GO_ON, why=why)
    last, news = await queue.where_to_go_on(tx, thread, _GO_ON)
    if last:
        run = await queue.go_on(tx, thread, last, news, unattended=unattended)
    else:
        task, why = await recap.brief(tx, thread), "spawned a worker"
        run = await queue.enqueue(tx, thread, task, Options(), unattended=unattended)
    await threads.post(tx, thread, "spawned", "supervisor", why, run=run.id)
    return run


async def interrupt(tx: Tx, thread: Thread, actor: str) -> None:
    """Asks the host to stop a worker's turn. The message that follows will then resume it."""
    run = await threads.open_run(tx, thread)
    if run and run.state != "queued" and run.kind in EDITORS:
        cancel = Cancel(actor=actor, note=INTERRUPTED)
        await tx.run(ASK_TO_STOP, id=run.id, cancel=cancel.model_dump_json())
