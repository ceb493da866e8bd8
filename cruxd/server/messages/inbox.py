"""A thread's inbox: the messages that no worker has heard yet.

A message waits until there is evidence that it reached a model. Until then it is in the brief of
every run of its thread, and is mailed to the host of a running one. Handing it over changes nothing
of that, so a kill at any moment can make a worker hear it twice, and never not at all.

A message may also wake its thread, which means that it starts a run when none is open. It does so
once: if that run dies before hearing it, the message waits for whatever run comes next.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from cruxd.contract.access import EDITORS
from cruxd.contract.letters import Letter
from cruxd.contract.names import SenderKind
from cruxd.contract.outcome import Outcome
from cruxd.protocol.messages.mail import Mail, mail_id
from cruxd.server.hub import Caller
from cruxd.server.messages import attachments
from cruxd.server.messages.queries import (
    ADD_MESSAGE,
    BRIEF_RUN,
    HUSH,
    MAIL_DUE,
    MARK_HEARD,
    WAITING_LETTERS,
)
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.store.sql import as_keys
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.system.text import one_line

# "always" is for a message that was sent to a run that was already being stopped. Its sender knew
# of that cancel, so the cancel does not silence it.
Wakes = Literal["no", "yes", "always"]


@dataclass(frozen=True)
class Sender:
    name: str
    kind: SenderKind

    @classmethod
    def of(cls, caller: Caller) -> "Sender":
        return cls(caller.name, "human" if caller.kind == "human" else "agent")


async def add(
    tx: Tx, thread: Thread, event: int, sender: Sender, wakes: Wakes, question: str | None
) -> None:
    await tx.run(
        ADD_MESSAGE, event=event, item=thread.id, kind=sender.kind, wakes=wakes, question=question
    )
    thread.unheard = True
    if run := await threads.open_run(tx, thread):
        tx.ring(f"host:{run.host}")


async def for_brief(tx: Tx, run: Run) -> tuple[Letter, ...]:
    """The messages for the brief of a run that is being handed out."""
    if not (run.item and run.kind in EDITORS):
        return ()
    if letters := await tx.all(WAITING_LETTERS, item=run.item, message=None):
        await tx.run(BRIEF_RUN, item=run.item, run=run.id)
    return tuple(letters)


async def mail_for(tx: Tx, host: str, holding: Collection[str]) -> tuple[Mail, ...]:
    """The waiting messages of a host's running workers, less those that the host has."""
    mail = []
    for due in await tx.all(MAIL_DUE, host=host):
        if mail_id(due.run, due.message) not in holding:
            letter = await tx.one(WAITING_LETTERS, item=due.item, message=due.message)
            enclosed = await attachments.enclosures(tx, due.item)
            files = tuple(file for file in enclosed if file.message == due.message)
            mail.append(Mail(run=due.run, item=due.item, letter=letter, files=files))
    return tuple(mail)


async def mark_heard(tx: Tx, run: Run, messages: Iterable[int], *, brief: bool = False) -> None:
    """Marks some messages as heard, and with `brief` also all that were in the run's brief."""
    heard = as_keys(messages)
    if await tx.all(MARK_HEARD, item=run.item, heard=heard, briefed=run.id if brief else None):
        tx.ring("events")
        tx.ring(f"events:{run.project}")


async def hush(tx: Tx, item: int) -> None:
    """Keeps the waiting messages from starting a run. They still go with the next one."""
    await tx.run(HUSH, item=item, spare_always=False)


async def run_ended(tx: Tx, thread: Thread, run: Run, outcome: Outcome) -> None:
    if not thread.unheard:
        return
    # A model that gave a report has read its brief, whatever else its host could find out.
    answered = outcome.ending in ("reported", "unreadable") and outcome.turns != 0
    await mark_heard(tx, run, outcome.heard, brief=answered)
    if outcome.cancel or outcome.cause == "timeout":
        await tx.run(HUSH, item=thread.id, spare_always=True)


async def show_unheard(tx: Tx, thread: Thread) -> None:
    """Says in the status of a thread that has come to rest that its owner has not been heard."""
    if thread.unheard and not (thread.run or thread.closed):
        letters = await tx.all(WAITING_LETTERS, item=thread.id, message=None)
        if any(letter.kind == "human" for letter in letters):
            thread.status = f"{one_line(thread.status or '', 170)}; your message is unheard"
