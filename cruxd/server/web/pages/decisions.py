"""What the buttons of a review do. Each acts only on the commit that was shown."""

from cruxd.protocol.branches.merging import MergeMany
from cruxd.protocol.checks.operations import Check
from cruxd.protocol.forges.operations import OpenPull
from cruxd.protocol.messages.operations import Say
from cruxd.protocol.threads.operations import Done
from cruxd.server.web.pages import comments, review, shown
from cruxd.server.web.pages.forms import Form, Sequel
from cruxd.system.errors import Refusal

_PATIENCE = 10  # seconds to wait for a push. The thread shows how a longer one goes on.


async def _if_superseded(form: Form) -> str | None:
    """Asks the host, since what the server has recorded of a branch can be a minute old."""
    if (await review.diff_of(form.visit, stat=True))["head"] == form["head"]:
        return None
    return f"#{form.item} has a newer commit, so nothing was done. Review it first."


async def _shown_head(form: Form) -> str:
    """The head to give to an operation that checks it again as it acts."""
    if reason := await _if_superseded(form):
        raise Refusal(reason)
    return form["head"]


async def _as_reviewed(form: Form) -> Form:
    """The form, for an operation that takes no head."""
    reason = await _if_superseded(form)
    return shown.unchanged(form, lambda _thread: reason)


async def _merge(form: Form, heads: dict[str, str]) -> Sequel:
    """Starts the job, which every screen that concerns it then shows."""
    how = {"squash": form["do"] == "squash", "overrule": form["do"] == "overrule", "close": True}
    await form.perform(MergeMany, items=list(heads), expect=heads, **how, errand=form.key)
    return {}


async def merge(form: Form) -> Sequel:
    return await _merge(form, {form.item or "": await _shown_head(form)})


async def merge_all(form: Form) -> Sequel:
    return await _merge(form, dict(pair.partition(":")[::2] for pair in form["heads"].split()))


async def open_pull(form: Form) -> Sequel:
    head = await _shown_head(form)
    result = await form.perform(OpenPull, item=form.item, expect=head, wait=_PATIENCE)
    if result["status"] == "refused":
        raise Refusal(result["detail"])
    return {"said": result["detail"] or "Its branch is being pushed."}


async def check(form: Form) -> Sequel:
    await form.perform(Check, item=form.item, expect=await _shown_head(form))
    return {}


async def request_changes(form: Form) -> Sequel:
    text = comments.message(form["head"], form.text, form.fields.get("comments", ""))
    form = await _as_reviewed(form)
    await form.perform(Say, item=form.item, text=text, need=form["need"])
    return {"location": f"/threads/{form.item}"}


async def drop(form: Form) -> Sequel:
    form = await _as_reviewed(form)
    await form.perform(Done, item=form.item, drop=True, note=f"dropped at {form['head'][:12]}")
    return {"said": f"#{form.item} is dropped.", "location": "/"}
