"""Ties an action to the thread as the page showed it."""

from collections.abc import Callable
from dataclasses import replace

from cruxd.protocol.base import parse
from cruxd.protocol.web.operations import Inbox
from cruxd.protocol.web.routes import InboxRow
from cruxd.server.store import Tx
from cruxd.server.threads.states import CLOSED
from cruxd.server.web.inbox import inbox
from cruxd.server.web.pages import work
from cruxd.server.web.pages.forms import Form
from cruxd.system.errors import Refusal


def unchanged(form: Form, objection: Callable[[InboxRow], str | None] = lambda _: None) -> Form:
    """The same form, which acts only if its thread has gained no run and no commit since.

    `objection` may give another reason to refuse. Both are judged in the transaction that acts,
    and not at all for a repeat of a form that has already taken effect.
    """

    async def require(tx: Tx) -> None:
        page = await inbox(tx, form.visit.caller, parse(Inbox, {"items": [form.item]}))
        if not (rows := page["threads"]):
            raise Refusal(f"There is no thread #{form.item}.", "not_found")
        if reason := objection(rows[0]):
            raise Refusal(reason)
        if rows[0]["state"] not in CLOSED and form["seen"] != work.version_of(rows[0]):
            raise Refusal(
                f"#{form.item} has a newer run or commit, so nothing was done. Look again."
            )

    return replace(form, provided=require)
