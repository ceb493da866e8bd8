"""Turns agents' Markdown into inert HTML. `html_cache` runs this as a process of its own."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from cruxd.server.web.rendering import batch

_DEEPEST = 40
_SHORT_CELL = 24  # characters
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
    for block, following in pairwise([*blocks, Token("end", "", 0)]):
        _tame_block(block)
        if block.type in ("td_open", "th_open") and len(following.content) > _SHORT_CELL:
            block.attrJoin("class", "long")  # The style sheet keeps its column wide enough to read.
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


if __name__ == "__main__":
    batch.serve(render)
