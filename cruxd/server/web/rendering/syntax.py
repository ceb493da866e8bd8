"""Renders patches with their syntax coloured. `html_cache` runs this as a process of its own.

Each text is a file's name, a NUL, and its patch.
"""

from functools import cache, partial
from itertools import groupby
from pathlib import PurePosixPath

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.util import ClassNotFound

from cruxd.server.web.rendering import batch, patches
from cruxd.server.web.rendering.patches import Span

# A few colours are easier to read on a tinted line than a whole theme.
_CLASSES = {
    token.Comment: "note",
    token.String: "text",
    token.Number: "figure",
    token.Keyword.Constant: "figure",
    token.Keyword: "word",
    token.Operator.Word: "word",
    token.Name.Function: "name",
    token.Name.Class: "name",
    token.Name.Decorator: "name",
    token.Name.Tag: "name",
    token.Generic.Heading: "name",
    token.Generic.Subheading: "name",
}


@cache
def _lexer(name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        return None


@cache
def _class_of(kind: tuple[str, ...]) -> str:
    return next((name for parent, name in _CLASSES.items() if kind[: len(parent)] == parent), "")


def _colour(lexer: Lexer, lines: list[str]) -> list[list[Span]]:
    rows: list[list[Span]] = [[]]
    tokens = lexer.get_tokens("\n".join([*lines, ""]))
    for kind, alike in groupby(tokens, lambda found: _class_of(found[0])):
        first, *others = "".join(text for _, text in alike).split("\n")
        rows[-1].append((kind, first))
        rows += [[(kind, text)] for text in others]
    # A lexer must never change what the reviewer reads, so its spans are checked against the lines.
    if ["".join(text for _, text in row) for row in rows[: len(lines)]] != lines:
        return [[("", line)] for line in lines]
    return [[span for span in row if span[1]] for row in rows[: len(lines)]]


def render(text: str) -> str | None:
    path, _, patch = text.partition("\0")
    file = PurePosixPath(path)
    # Looking a lexer up is slow, so files with the same ending share one look-up.
    lexer = _lexer(f"file{file.suffix}" if file.suffix else file.name)
    return patches.render(patch, partial(_colour, lexer)) if lexer else None


if __name__ == "__main__":
    batch.serve(render)
