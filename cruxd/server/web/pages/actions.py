"""What each button does. A button's value names its action."""

from collections.abc import Awaitable, Callable

from cruxd.protocol.hosts.operations import Drain, Pause
from cruxd.protocol.messages.operations import Say
from cruxd.protocol.messages.routes import Delivery
from cruxd.protocol.runs.operations import CancelRun, Spawn
from cruxd.protocol.sandbox.operations import Allow
from cruxd.protocol.threads.operations import Answer, Done, NewThread
from cruxd.protocol.web.routes import InboxRow
from cruxd.server.threads.states import CLOSED
from cruxd.server.web.pages import decisions, schedules, shown, work
from cruxd.server.web.pages.forms import Form, Sequel
from cruxd.system.errors import Refusal

DELIVERIES: dict[Delivery, str] = {
    "running": "The worker will hear it at its next step.",
    "after_turn": "The worker will hear it when its turn ends.",
    "interrupting": "The worker is being stopped, and will go on with this.",
    "queued": "It joins the brief of the queued run.",
    "answered": "That answers the question.",
    "acknowledged": "The worker is told that the secret is in place.",
    "resumed": "The worker goes on with this.",
    "started": "A worker starts on this.",
    "waiting": "The next worker on this thread will hear it.",
}


async def carry_out(form: Form) -> Sequel:
    actions = _ON_A_THREAD if form.item else _ELSEWHERE
    if not (action := actions.get(form.fields.get("do", ""))):
        raise Refusal("The form names nothing to do. Reload the page.", "invalid")
    return await action(form)


async def _push(form: Form) -> Sequel:
    if form.attachments:
        raise Refusal("Files go to a worker. Choose Push and spawn, or remove them.", "invalid")
    thread = await form.perform(NewThread, project=form["project"].strip(), text=form.text)
    return {"location": f"/threads/{thread['id']}"}


async def _spawn(form: Form) -> Sequel:
    project = form["project"].strip()
    queued = await form.perform(Spawn, project=project, new=form.text, attach=form.attachments)
    return {"location": f"/threads/{queued['item']}"}


async def _pause(form: Form) -> Sequel:
    await form.perform(Pause, paused=True)
    return {"said": "The queue is paused. Running workers go on."}


async def _release(form: Form) -> Sequel:
    await form.perform(Pause, paused=False, host=form["host"])
    return {"said": "The queue is released."}


async def _undrain(form: Form) -> Sequel:
    await form.perform(Drain, drained=False, host=form["host"])
    return {"said": "The host takes runs again."}


async def _say(form: Form, text: str | None = None) -> Sequel:
    if text is None and form.attachments and not form.note:
        text = "See the attached file." if len(form.attachments) == 1 else "See the attached files."
    said = await form.perform(
        Say,
        item=form.item,
        text=text or form.text,
        attach=form.attachments,
        need=form["need"],
        now=form["do"] == "say-now",
        reopen="reopen" in form.fields,
    )
    return {"said": DELIVERIES[said["delivery"]]}


async def _go_on(form: Form) -> Sequel:
    return await _say(form, form.note or "Go ahead with the task.")


async def _answer(form: Form) -> Sequel:
    await form.perform(Answer, item=form.item, need=form["need"], text=form.text)
    return {"said": f"#{form.item} has your answer."}


async def _acknowledge(form: Form) -> Sequel:
    await form.perform(Answer, item=form.item, need=form["need"], text="Dealt with.")
    return {"said": f"#{form.item} knows that it is in place."}


async def _cancel(form: Form) -> Sequel:
    note = form.note or "stopped from the page"
    await form.perform(CancelRun, item=form.item, run=form["run"], note=note)
    return {}


async def _close(form: Form) -> Sequel:
    def unwarned(thread: InboxRow) -> str | None:
        if form["do"] == "done" and thread["state"] not in CLOSED and work.is_unmerged(thread):
            return f"#{form.item} has work that is not merged, so it was not closed."
        return None

    fields = {"item": form.item, "note": form.note, "drop": form["do"] == "drop"}
    closed = await shown.unchanged(form, unwarned).perform(Done, **fields)
    return {"said": f"#{form.item} is {closed['state']}."}


async def _allow(form: Form) -> Sequel:
    form = shown.unchanged(form)
    ticked = {
        kind: [value for name, value in form.fields.items() if name.startswith(f"{kind}.")]
        for kind in ("hosts", "tools")
    }
    if not any(ticked.values()):  # The operation would take that to mean all of them.
        raise Refusal("Tick what to allow.", "invalid")
    always = form["do"] == "always-allow"
    await form.perform(Allow, item=form.item, run=form["run"], always=always, **ticked)
    return {"said": f"Allowed for this {'project' if always else 'thread'}. The worker goes on."}


Action = Callable[[Form], Awaitable[Sequel]]
_ELSEWHERE: dict[str, Action] = {
    "push": _push,
    "spawn": _spawn,
    "merge-all": decisions.merge_all,
    "pause": _pause,
    "release": _release,
    "add-schedule": schedules.add,
    "run-schedule": schedules.run,
    "pause-schedule": schedules.pause,
    "resume-schedule": schedules.pause,
    "remove-schedule": schedules.remove,
    "undrain": _undrain,
}
_ON_A_THREAD: dict[str, Action] = {
    "say": _say,
    "say-now": _say,
    "go-on": _go_on,
    "answer": _answer,
    "acknowledge": _acknowledge,
    "allow": _allow,
    "always-allow": _allow,
    "merge": decisions.merge,
    "squash": decisions.merge,
    "overrule": decisions.merge,
    "pull": decisions.open_pull,
    "check": decisions.check,
    "request-changes": decisions.request_changes,
    "drop-reviewed": decisions.drop,
    "cancel": _cancel,
    "done": _close,
    "close-unmerged": _close,
    "drop": _close,
}
