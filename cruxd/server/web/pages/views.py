"""The pages: each asks the API's own operations for what its template shows."""

from collections.abc import Sequence
from typing import get_args

from cruxd.contract.outcome import Outcome
from cruxd.protocol.changes.names import GateName
from cruxd.protocol.changes.operations import SwarmStatus
from cruxd.protocol.hosts.operations import Hosts
from cruxd.protocol.runs.digest import Digest
from cruxd.protocol.runs.operations import Await, Ps
from cruxd.protocol.threads.operations import List, Needs, Projects, Show
from cruxd.protocol.threads.routes import Post as Activity
from cruxd.protocol.threads.routes import Question
from cruxd.protocol.web.operations import Timeline
from cruxd.server.threads.states import CLOSED
from cruxd.server.threads.topics import QUIET
from cruxd.server.web.pages.chart import Axis
from cruxd.server.web.pages.posts import ENDINGS, EXCERPT, Post
from cruxd.server.web.pages.visit import Page, Visit
from cruxd.system.errors import Refusal

_ROWS = 50
_POSTS = 40
_NEEDS = 20
_NIGHT = 12  # hours
_ORDER = {"unreachable": -1, "queued": 1}  # Running runs are listed between these two.


def _shortened(needs: Sequence[Question]) -> list[Question]:
    return [{**need, "question": need["question"][:EXCERPT]} for need in needs]


async def home(visit: Visit) -> Page:
    needs = _shortened((await visit.ask(Needs))[:_NEEDS])
    values = {
        "needs": needs,
        "digest": await visit.ask(Digest, since=_NIGHT * 3600, limit=1000),
        "hours": _NIGHT,
        "runs": sorted(await visit.ask(Ps), key=lambda run: _ORDER.get(run["state"], 0)),
        "most": _ROWS,
    }
    return Page("home", values, [need["question"] for need in needs])


async def threads(visit: Visit) -> Page:
    filters = visit.given("project", "state", "search")
    rows = await visit.ask(List, **filters, **visit.given("before"), limit=_ROWS + 1)
    values = {
        "rows": rows[:_ROWS],
        "filters": filters,
        "newer": bool(visit.given("before")),
        "older": len(rows) > _ROWS and filters | {"before": rows[_ROWS - 1]["id"]},
        "projects": [project["slug"] for project in await visit.ask(Projects)],
    }
    return Page("threads", values)


async def _post(visit: Visit, item: int, activity: Activity) -> Post:
    if activity["type"] not in ENDINGS:
        return Post.of(activity, None)
    outcome = await visit.ask(Await, item=item, run=activity["run"])
    return Post.of(activity, Outcome.model_validate(outcome))


async def thread(visit: Visit) -> Page:
    shown = await visit.ask(Show, **visit.given("item", "before"), limit=_POSTS)
    posts = [] if shown["older"] else [Post.opening(shown)]
    posts += [await _post(visit, shown["id"], activity) for activity in shown["activities"]]
    # An open need is shown at the foot of the page, with the box that answers it. Its post is left
    # out, unless the question had to be cut and the post's link is needed to read all of it.
    shown["needs"] = _shortened(shown["needs"])
    posts = [post.excerpt() for post in posts if not any(map(post.asks, shown["needs"]))]
    runs = await visit.ask(Ps, item=shown["id"]) if shown["run"] else []
    # Resume continues a worker's conversation only, and never a member's turn or a review.
    coordinated = {each["id"] for each in shown["activities"] if each["topic"] == QUIET}
    values = {
        "thread": shown,
        "posts": posts,
        "closed": shown["state"] in CLOSED,
        "run": next((run for run in runs if run["run"] == shown["run"]), None),
        "resumable": any(post.resume for post in posts if post.id not in coordinated),
        "newer": bool(visit.given("before")),
    }
    texts = [text for post in posts for text in post.markdown]
    return Page("thread", values, texts + [need["question"] for need in shown["needs"]])


async def post(visit: Visit) -> Page:
    """Shows one post whole, however long it is."""
    number = int(visit.request.match_info["post"])
    shown = await visit.ask(Show, **visit.given("item"), before=number + 1, limit=1)
    found = [await _post(visit, shown["id"], a) for a in shown["activities"] if a["id"] == number]
    if number and not found:
        raise Refusal(f"#{shown['id']} has no such post.", "not_found")
    whole = found[0] if found else Post.opening(shown)
    return Page("post", {"thread": shown, "post": whole}, whole.markdown)


async def projects(visit: Visit) -> Page:
    values = {"projects": await visit.ask(Projects), "hosts": await visit.ask(Hosts)}
    return Page("projects", values)


async def board(visit: Visit) -> Page:
    shown = await visit.ask(SwarmStatus, **visit.given("project"))
    gates = {
        gate: [change for change in shown["changes"] if change["gate"] == gate]
        for gate in (*get_args(GateName), None)
    }
    return Page("board", {"board": shown, "gates": gates})


async def timeline(visit: Visit) -> Page:
    night = await visit.ask(Timeline, **visit.given("hours"))
    axis = Axis.fitting(
        [run["started_at"] for run in night["runs"]], night["since"], night["until"]
    )
    hours = round((night["until"] - night["since"]) / 3600)
    return Page("timeline", {"night": night, "axis": axis, "hours": hours})
