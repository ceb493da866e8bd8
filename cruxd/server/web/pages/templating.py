"""The templates, and the filters that they use. All but rendered Markdown is escaped."""

import hashlib
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from cruxd.protocol.branches.routes import Landing
from cruxd.protocol.changes.routes import ChangeReply
from cruxd.protocol.checks.routes import STANDING_WORDS
from cruxd.protocol.messages.routes import ATTACHMENT_LIMIT
from cruxd.protocol.threads.routes import ThreadPage
from cruxd.server.checks.failures import failing_lines
from cruxd.server.hosts.start_gate import SPACING
from cruxd.server.web.pages import trays, work
from cruxd.server.web.rendering.patches import visible
from cruxd.system.text import dollars, one_line, plain, span

_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".heic")


@jinja2.pass_context
def _markdown(context: jinja2.runtime.Context, text: str) -> Markup:
    if html := context["rendered"].get(text):
        return Markup('<div class="prose">{}</div>').format(Markup(html))
    return Markup('<div class="prose verbatim">{}</div>').format(text) if text else Markup()


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 60 else f"{span(seconds).split()[0]} ago"


def _code_spans(text: str) -> Markup:
    """Shows as code what is between backticks, where cruxd's own messages put commands."""
    parts = text.split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )


def _sentence(text: str) -> Markup:
    """Makes a sentence of one of cruxd's own clauses. A name such as `main` keeps its case."""
    if re.match(
        r"(its?|the|an?|no\w*|all|every|they|there|this|tests?|tasks?|round|\w+(ing|ed))\b", text
    ):
        text = text[0].upper() + text[1:]
    return _code_spans(text + "." * (text.rstrip("`)")[-1:].isalnum()))


def _heading(thread: ThreadPage) -> str:
    return thread["title"] or one_line(plain(thread["text"].strip().partition("\n")[0]), 80)


def _next_step(change: ChangeReply) -> str:
    """The coordinator words a gate's state to follow the gate's name, which a card lacks."""
    subjects = {"they": "the tests", "it": "the change", "failed": f"the {change['gate']} failed"}
    first, _, rest = change["next"].partition(" ")
    return f"{subjects.get(first, first)} {rest}"


def _why_not(landing: Landing) -> str:
    if landing["status"] == "failed":
        return "Its tests failed: " + one_line(failing_lines(landing["detail"]), 200)
    return one_line(landing["detail"], 300)


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "ago": _ago,
    "code_spans": _code_spans,
    "anchor": lambda path: "lines-" + hashlib.sha256(ascii(path).encode()).hexdigest()[:16],
    "cost": lambda row: dollars(
        row["cost_usd"], estimated=row["estimated"], incomplete=bool(row.get("unpriced"))
    ),
    "failing_lines": failing_lines,
    "gist": plain,
    "heading": _heading,
    "next_step": _next_step,
    "seen": work.version_of,
    "sentence": _sentence,
    "visible": visible,
    "warnings": trays.warnings_of,
    "who": lambda actor: "you" if actor == "user" else actor,
    "why_not": _why_not,
    "line": one_line,
    "markdown": _markdown,
    "span": span,
    "usd": lambda amount: f"${amount:,.2f}",
    "utc": lambda moment: datetime.fromtimestamp(int(moment), UTC),
}
TEMPLATES.tests["picture"] = lambda name: name.lower().endswith(_PICTURES)
TEMPLATES.globals |= {
    "attachment_limit": ATTACHMENT_LIMIT,
    "spacing": SPACING,
    "standing_words": STANDING_WORDS,
}
