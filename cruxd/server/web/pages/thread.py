"""A thread's screen, and the screen of one long post."""

from cruxd.contract.outcome import Outcome
from cruxd.protocol.runs.operations import Await, Ps
from cruxd.protocol.threads.operations import Show
from cruxd.protocol.threads.routes import ShownPost, ThreadPage
from cruxd.server.threads.states import CLOSED
from cruxd.server.web.pages import trays, work
from cruxd.server.web.pages.posts import ENDINGS, Post, shortened
from cruxd.server.web.pages.visit import Page, Visit
from cruxd.system.errors import Refusal

_POSTS = 40


async def _post(visit: Visit, item: int, activity: ShownPost) -> Post:
    if activity["type"] not in ENDINGS:
        return Post.of(activity, None)
    outcome = await visit.ask(Await, item=item, run=activity["run"])
    return Post.of(activity, Outcome.model_validate(outcome))


async def _wanted_posts(visit: Visit) -> tuple[ThreadPage, bool]:
    """The page of posts that the address asks for, and whether there are later ones."""
    shown = await visit.ask(Show, **visit.given("item", "before"), limit=_POSTS)
    at = visit.request.query.get("at", "")[:18]
    if at.isdecimal() and shown["older"] and int(at) < shown["activities"][0]["id"]:
        return await visit.ask(Show, item=shown["id"], before=int(at) + 1, limit=_POSTS), True
    return shown, bool(visit.given("before"))


async def screen(visit: Visit) -> Page:
    shown, newer = await _wanted_posts(visit)
    posts = [] if shown["older"] else [Post.opening(shown)]
    posts += [await _post(visit, shown["id"], activity) for activity in shown["activities"]]
    # An open need is shown at the foot of the page, with the box that answers it. Its post is left
    # out, unless the question had to be cut and the post's link is needed to read all of it.
    shown["needs"] = shortened(shown["needs"])
    posts = [post.excerpt() for post in posts if not any(map(post.asks, shown["needs"]))]
    runs = await visit.ask(Ps, item=shown["id"]) if shown["run"] else []
    run = next((run for run in runs if run["run"] == shown["run"]), None)
    its_work = await work.of(visit, shown)
    # A status line that only repeats the ending, the state or the need below it is left out.
    status = shown["status"] or ""
    is_repeat = status.startswith(("worker", "needs you", shown["state"]))
    values = {
        "thread": shown,
        "posts": posts,
        "closed": shown["state"] in CLOSED,
        "run": run,
        "last": its_work.row if its_work.row["run"] else None,
        "work": its_work,
        "mark": trays.mark_of(its_work.row, run["state"] if run else None),
        "line": "" if is_repeat else status,
        "newer": newer,
    }
    texts = [text for post in posts for text in post.markdown]
    questions = [need["question"] for need in shown["needs"]]
    return Page("thread", values, [*texts, *questions, *its_work.markdown])


async def post(visit: Visit) -> Page:
    """Shows one post whole, however long it is."""
    number = int(visit.request.match_info["post"])
    shown = await visit.ask(Show, **visit.given("item"), before=number + 1, limit=1)
    found = [await _post(visit, shown["id"], a) for a in shown["activities"] if a["id"] == number]
    if number and not found:
        raise Refusal(f"#{shown['id']} has no such post.", "not_found")
    whole = found[0] if found else Post.opening(shown)
    return Page("post", {"thread": shown, "post": whole}, whole.markdown)
