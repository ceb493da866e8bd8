"""The review screen: a thread's diff at one commit, its checks, and what may be done about it."""

from cruxd.protocol.branches.diffs import Diff
from cruxd.protocol.branches.routes import ChangedFile, Review
from cruxd.protocol.threads.operations import Show
from cruxd.server.web.pages import work
from cruxd.server.web.pages.visit import Page, Visit
from cruxd.server.web.rendering import patches
from cruxd.system.errors import Refusal

_FIRST_LINES = 300  # The first reply holds about this many lines. The script fetches the others.
_LARGE = 400  # A file with more changed lines starts folded.
_PATIENCE = 20  # seconds to wait for the host


def is_folded(file: ChangedFile) -> bool:
    size = (file["added"] or 0) + (file["removed"] or 0)
    return (
        file["patch"] is None or file["generated"] or file["status"] == "deleted" or size > _LARGE
    )


async def diff_of(visit: Visit, **fields: object) -> Review:
    return await visit.ask(Diff, **visit.given("item"), **fields, wait=_PATIENCE)


async def screen(visit: Visit) -> Page:
    """A live update gives the commit that is `shown`, and gets no diff: that must not change."""
    given = visit.given("shown", "checked")
    review = None if "shown" in given else await diff_of(visit, by_file=True)
    thread = await visit.ask(Show, **visit.given("item"), limit=1)
    head = review["head"] if review else given["shown"]
    latest = thread["checks"]["head"] if thread["checks"] else None
    # The checks may lag behind the branch, so only a change in their commit shows a newer one.
    checked = latest if review else given.get("checked")
    rows, room = {}, _FIRST_LINES
    for file in review["files"] if review else ():
        if room > 0 and not is_folded(file):
            rows[file["path"]] = patches.render(file["patch"] or "")
            room -= (file["patch"] or "").count("\n")
    standing = await work.of(visit, thread)
    values = {
        "thread": thread,
        "work": standing,
        "review": review,
        "rows": rows,
        "is_folded": is_folded,
        "head": head,
        "checked": checked,
        "is_superseded": latest not in (None, head, checked),
    }
    return Page("review", values, standing.markdown)


async def lines(visit: Visit) -> Page:
    """The coloured lines of one file, or of all that start open."""
    path = visit.request.query.get("path")
    review = await diff_of(visit, by_file=True, path=path, **visit.given("expect"))
    wanted = {
        file["path"]: file["patch"]
        for file in review["files"]
        if file["patch"] is not None and (path or not is_folded(file))
    }
    if path and not wanted:
        raise Refusal("This file is too large to show here. `cruxd diff` prints it.", "too_large")
    coloured = await visit.syntax.render(f"{name}\0{patch}" for name, patch in wanted.items())
    rows = {
        name: coloured.get(f"{name}\0{patch}") or patches.render(patch)
        for name, patch in wanted.items()
    }
    return Page("lines", {"rows": rows, "cut": bool(path and review["cut"])})
