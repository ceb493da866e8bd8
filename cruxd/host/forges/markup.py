"""Writes what cruxd posts on a forge, so that an agent's words stay words.

A forge acts on some text: `@name` pings a person, `fixes #3` closes an issue, and an image makes
its reader fetch an address. Quoting is not enough, as a squash merge copies the description into a
commit message, where Markdown counts for nothing. So an invisible character splits each of these.

All that cruxd posts carries a marker in an HTML comment. That is how it finds a write that it made
before a crash, and how it knows its own comments from those of the user whose token it has.
"""

import re

from cruxd.protocol.forges.errands import Answer, PublishBranch
from cruxd.system.text import clean, one_line

_JOINER = "\u2060"
_MARK = "<!-- cruxd:"
_END = f"{_MARK}end -->"
_ROOM = 50_000  # characters for reports. GitHub refuses a body of over 65,536.
_ACTIVE = re.compile(
    r"@(?=\S)"  # a mention
    r"|#(?=[^\s#])|!(?=[\d\[])|gh(?=\\?-\d)"  # a reference, or an image
    r"|&(?=#|\w+;)|<(?=[a-z!/?])"  # an entity or HTML, which could spell any of the others
    r"|(?:clo|fi|res|reo)(?=(?:se[sd]?|x|xe[sd]|olve[sd]?|pen|pens|pened)[\W_]{1,40}(?:http|www))",
    re.IGNORECASE,
)


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda found: found[0] + _JOINER, clean(text))


def _quoted(text: str, room: int) -> str:
    """A block quote also ends any code block that the text leaves open."""
    quote = "\n".join(f"> {line}" for line in inert(text.strip()[:room]).split("\n"))
    if len(quote) > room:
        return f"{quote[:room]}\n\nThe rest is on its thread."
    return quote


def marker(key: str, run: str | None = None) -> str:
    return f"{_MARK}{key}{f':{run}' if run else ''} -->"


def is_cruxds(comment: str) -> bool:
    """A reply that quotes one of cruxd's comments does not begin with its marker."""
    return comment.startswith(_MARK)


def title(asked: PublishBranch) -> str:
    return inert(one_line(asked.title, 100))


def description(asked: PublishBranch, current: str = "") -> str:
    """The body of a pull request. What people wrote around cruxd's part of `current` is kept."""
    parts = [f"Closes #{asked.closes}"] if asked.closes else []
    for number, report in enumerate(asked.reports):
        quote = _quoted(report, _ROOM // len(asked.reports))
        later = f"<details><summary>A later report</summary>\n\n{quote}\n\n</details>"
        parts.append(later if number else quote)
    parts.append(f"**Checks by cruxd**\n\n{_quoted(asked.checks, 4000)}")
    before, found, rest = current.partition(marker(asked.key))
    ours = "\n\n".join((marker(asked.key), *parts, _END))
    if not found:
        return f"{current}\n\n{ours}".lstrip()
    _, ended, after = rest.partition(_END)
    return before + ours + (after if ended else rest)


def answer(key: str, reply: Answer, head: str) -> str:
    heading = f"**cruxd**, at {head[:12]}, in answer to {', '.join(reply.to[-30:])}:"
    return "\n\n".join((marker(key, reply.run), heading, _quoted(reply.report, _ROOM)))
