"""Reads an issue for a new thread, and decides whether its label may start work."""

import re
from pathlib import Path

from yarl import URL

from cruxd.config import Config
from cruxd.host.forges.client import Rejected
from cruxd.host.forges.connecting import connect
from cruxd.host.forges.interface import Address, Forge, Issue
from cruxd.protocol.forges.errands import IssueText, ReadIssue
from cruxd.system.errors import Refusal
from cruxd.system.text import clean, one_line

_TEXT_SIZE = 200_000  # characters, which keeps any text within a brief's megabyte
_GONE = "\r"  # holds the place of a line that was removed


async def read_issue(state: Path, config: Config, details: ReadIssue) -> IssueText:
    project = config.project(details.project)
    async with connect(state, config, details.project) as connection:
        forge = connection.forge
        number = number_in(details.issue, forge.address)
        try:
            issue = await forge.issue(number)
        except Rejected as rejected:
            if rejected.http_status != 404:
                raise
            raise Refusal(
                f"{forge.address} has no issue {number} that the token may read."
            ) from None
        if issue.is_pull or not issue.is_open:
            raise Refusal(f"{issue.url} is {'a pull request' if issue.is_pull else 'closed'}.")
        if not details.stamp:
            return _taken(issue, issue.title)
        try:
            found = await _as_labelled(forge, issue, project.label or "")
        except Rejected as cause:
            return IssueText(
                status="unreadable", number=issue.number, url=issue.url, text=str(cause)
            )
        if found.status != "taken" or project.base:
            return found
        # Nobody is at the checkout, so whichever branch was left there is no place to begin.
        base = f"{project.remote}/{(await forge.repo()).default_branch}"
        return IssueText.model_validate(found.model_dump() | {"base": base})


def number_in(typed: str, address: Address) -> int:
    """The number in `123`, `#123`, or the address of an issue of this repository."""
    found = re.fullmatch(r"#?([0-9]{1,15})|(https?://.+)/issues/([0-9]{1,15})(?:[/?#].*)?", typed)
    if not found:
        raise Refusal(f"{typed!r} is not an issue. Give its number or its address.", "invalid")
    if found[2] and _place(found[2]) != _place(str(address)):
        raise Refusal(f"That is not an issue of {address}. Name its project with --project.")
    return int(found[1] or found[3])


def _place(url: str) -> tuple[str, str]:
    parts = URL(url.lower())
    return (parts.host or "").removeprefix("www."), parts.path


async def _as_labelled(forge: Forge, issue: Issue, label: str) -> IssueText:
    """The issue was read before its events, so no edit can fall unseen between the two."""
    events = await forge.events(issue.number)
    adding = [e for e in events if e.kind == "labelled" and e.value.casefold() == label.casefold()]
    if not (adding and await forge.may_write(adding[-1].actor)):
        return IssueText(status="untrusted", number=issue.number, url=issue.url)
    labelling = adding[-1]
    # Only its author and people with write access can edit an issue.
    if not await forge.may_write(issue.author) and await forge.edited_since(issue, labelling.at):
        return IssueText(status="edited", number=issue.number, url=issue.url)
    later = events[events.index(labelling) :]
    title = next((event.value for event in later if event.kind == "renamed"), issue.title)
    return _taken(issue, title, labelling.actor)


def _taken(issue: Issue, title: str, labeller: str | None = None) -> IssueText:
    return IssueText(
        status="taken",
        number=issue.number,
        url=issue.url,
        title=one_line(title, 200),
        text=clean(_as_shown(issue.text[:_TEXT_SIZE])).strip(),
        author=issue.author,
        labeller=labeller,
    )


def _as_shown(text: str) -> str:
    """A forge hides HTML comments outside code, so whoever chose the issue has not read those."""
    from markdown_it import MarkdownIt  # It would slow the start of every daemon.

    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for token in MarkdownIt("commonmark").parse("\n".join(lines)):
        parts = [part.content for part in (token, *(token.children or ())) if "html" in part.type]
        if token.map and any("<!--" in part for part in parts):
            start, end = token.map
            shown = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", "\n".join(lines[start:end]))
            lines[start:end] = [shown, *[_GONE] * (end - start - 1)]
    return "\n".join(line for line in lines if line != _GONE)
