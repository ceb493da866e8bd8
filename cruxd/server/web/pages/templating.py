"""The templates, and the filters that they use. All but rendered Markdown is escaped."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from cruxd.system.text import one_line, span

_MARKS = re.compile(r"(?<!\S)#+ |\*\*|`+")  # Markdown's marks, which are noise in a one-line row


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
    "gist": lambda line: _MARKS.sub("", line),
    "line": one_line,
    "markdown": _markdown,
    "span": span,
    "usd": lambda amount: f"${amount:,.2f}",
    "utc": lambda moment: datetime.fromtimestamp(int(moment), UTC),
}
