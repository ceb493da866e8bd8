"""`say`, and the files that go with it."""

from cruxd.protocol.base import new_id
from cruxd.protocol.messages.operations import Download, Say, Upload
from cruxd.protocol.messages.routes import Delivery, FileContent, Said
from cruxd.protocol.threads.routes import AttachedFile
from cruxd.server.hub import Caller, Handler
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.messages.queries import (
    ADD_ATTACHMENT,
    CREW_MEMBER_ON,
    FORGET_UNATTACHED,
    GET_ATTACHMENT,
)
from cruxd.server.runs import unasked
from cruxd.server.store import Tx
from cruxd.server.takeovers.queries import TAKEOVER_ERRAND
from cruxd.server.threads import needs, threads
from cruxd.server.threads.hearing import hear
from cruxd.server.threads.queries import NEEDS_OF, NeedRow
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal


async def say(tx: Tx, caller: Caller, op: Say) -> Said:
    thread = await threads.load(tx, op.item, caller)
    if op.reopen:
        await threads.reopen(tx, thread, caller.name)
    thread.refuse_if_closed()
    asked = await _need_to_answer(tx, thread, caller)
    if op.need not in (None, asked.id if asked else 0):
        raise Refusal(f"The needs of #{op.item} have changed, so nothing was sent. Look again.")
    if op.now:
        await sending.interrupt(tx, thread, caller.name)
    delivery: Delivery
    if asked:
        message, _ = await needs.settle(tx, thread, caller, asked, op.text, files=op.attach)
        delivery = "acknowledged" if asked.kind == "secret" else "answered"
    else:
        await hear(tx, thread, caller)
        thread.refuse_if_held(caller)
        if not thread.run:
            if thread.change and not await tx.first(CREW_MEMBER_ON, item=thread.id):
                thread.refuse_worker_on_change(caller)
            unasked.count_request(thread, caller)
        sender = Sender.of(caller)
        message, delivery = await sending.send(tx, thread, sender, op.text, files=op.attach)
        if thread.run and await tx.first(TAKEOVER_ERRAND, item=thread.id):
            delivery = "queued"  # Nothing resumes until the person has left.
    await threads.save(tx, thread)
    return {**thread.summary(), "message": message, "delivery": delivery, "run": thread.run}


async def _need_to_answer(tx: Tx, thread: Thread, caller: Caller) -> NeedRow | None:
    if thread.open_needs != 1:
        return None
    asked = await tx.one(NEEDS_OF, item=thread.id)
    return asked if needs.may_answer(caller, asked) else None


async def upload(tx: Tx, caller: Caller, op: Upload) -> AttachedFile:
    size = len(op.data.rstrip("=")) * 3 // 4
    file: AttachedFile = {"id": new_id(), "name": op.name, "size": size}
    await tx.run(FORGET_UNATTACHED, before=tx.now - 24 * 3600)
    await tx.run(ADD_ATTACHMENT, **file, data=op.data)
    return file


async def download(tx: Tx, caller: Caller, op: Download) -> FileContent:
    if not (file := await tx.first(GET_ATTACHMENT, id=op.attachment)):
        raise Refusal(f"There is no attachment {op.attachment}.", "not_found")
    return file


HANDLERS: list[Handler] = [say, upload, download]
