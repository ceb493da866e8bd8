"""Turns agents' Markdown into inert HTML. `html_cache` runs this as a process of its own.

It reads a JSON list of texts, and prints a list of their HTML, with null for a text that is better
shown as it was written. That list stops short if the batch has taken too long.
"""

import json
import re
import signal
import sys
import time
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

_SECONDS = 3  # of CPU for one text. A batch that has used this much begins no further text.
_DEEPEST = 40
_ADDRESS = re.compile(r"(https?://[^\s<>\"]*[\w/=])")  # without trailing punctuation


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


_PARSER = _Parser("js-default", {"html": False, "breaks": True})


def render(text: str) -> str | None:
    blocks = _PARSER.parse(text)
    if any(block.level > _DEEPEST for block in blocks):
        return None  # Nobody could read it, and the parser drops what lies past its own limit.
    # One long address, referred to many times, makes a small text into a huge page.
    room = 20 * len(text) + 1000
    for block in blocks:
        _tame_block(block)
        for token in (block, *(block.children or ())):
            room -= sum(len(str(value)) for value in token.attrs.values())
        if block.children:
            block.children = _tame_inline(block.children)
    return _PARSER.renderer.render(blocks, _PARSER.options, {}) if room > 0 else None


def _tame_block(block: Token) -> None:
    if block.type.startswith("heading_"):  # A post's headings rank below the page's own.
        block.tag = f"h{min(int(block.tag[1]) + 2, 6)}"
    elif alignment := block.attrs.pop("style", None):  # The page's CSP forbids `style`.
        block.attrs["class"] = str(alignment).removeprefix("text-align:")
    block.info = ""


def _tame_inline(tokens: list[Token]) -> list[Token]:
    """An image becomes a link: loading it would tell its server that the report was read."""
    tamed = []
    linked = False
    for token in tokens:
        linked = token.type == "link_open" or (linked and token.type != "link_close")
        if token.type == "image":
            label = f"[image: {token.content or 'untitled'}]"
            tamed += _text(label, None if linked else str(token.attrs["src"]))
        elif token.type == "text" and not linked:  # a bare address is hard to copy on a phone
            for index, part in enumerate(_ADDRESS.split(token.content)):
                tamed += _text(part, part if index % 2 else None)
        else:
            tamed.append(token)
    for token in tamed:
        if token.type == "link_open":
            token.attrs |= {"rel": "noopener noreferrer", "target": "_blank"}
    return tamed


def _text(content: str, address: str | None) -> list[Token]:
    text = Token("text", "", 0, content=content)
    if not address:
        return [text]
    return [Token("link_open", "a", 1, attrs={"href": address}), text, Token("link_close", "a", -1)]


def _give_up(*_: Any) -> None:
    raise TimeoutError


def _in_time(text: str) -> str | None:
    try:
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)
        html = render(text)
        signal.setitimer(signal.ITIMER_PROF, 0)
    except (TimeoutError, RecursionError):
        signal.setitimer(signal.ITIMER_PROF, 0)
        return None
    return html


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, _give_up)
    texts = json.load(sys.stdin)
    json.dump([_in_time(text) for text in texts if time.process_time() < _SECONDS], sys.stdout)
