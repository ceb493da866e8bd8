"""Turns one file's patch into rows of HTML, with line numbers and the changed part of each line."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import groupby, takewhile

Span = tuple[str, str]  # a class in the style sheet, which may be empty, and its text
# Splits the lines of one side of a hunk into spans. It gives a list for each line.
Colourer = Callable[[list[str]], list[list[Span]]]

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@ ?(.*)")
_MODE = re.compile(r"(?:old|new) mode |new file mode (?!100644)")
# These characters are invisible or reorder their line, so they could hide what the code does.
_HIDDEN = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff]")
_PIECES = re.compile(r"\w+|\W")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclass
class _Line:
    sign: str
    number: int  # in the new file or, for a removed line, in the old one
    text: str
    spans: list[Span] = field(default_factory=list)
    changed: range = range(0)


def visible(text: str) -> str:
    return _HIDDEN.sub(lambda hidden: f"‹U+{ord(hidden[0]):04X}›", text)


def render(patch: str, colour: Colourer | None = None) -> str:
    preamble, *hunks = re.split(r"^(?=@@ -)", patch, flags=re.MULTILINE)
    rows = [_remark(line) for line in preamble.split("\n") if _MODE.match(line)]
    for hunk in hunks:
        heading, *body = hunk.removesuffix("\n").split("\n")
        if not (found := _HUNK.match(heading)):
            continue
        lines = list(_numbered(body, int(found[1]), int(found[2])))
        _mark_changes(lines)
        if colour:
            _colour_each_side(lines, colour)
        if max(int(found[1]), int(found[2])) > 1:
            rows.append(_remark(f"⋯ {found[3].strip()}"))
        rows += map(_row, lines)
    return "".join(rows)


def _numbered(body: list[str], old: int, new: int) -> Iterator[_Line]:
    for raw in body:
        sign, text = raw[:1] or " ", visible(raw[1:].removesuffix("\r"))
        if sign not in _KINDS:  # git's "\ No newline at end of file", or a change of type
            yield _Line("\\", 0, visible(raw.removeprefix("\\ ")))
            continue
        yield _Line(sign, old if sign == "-" else new, text)
        old, new = old + (sign != "+"), new + (sign != "-")


def _colour_each_side(lines: list[_Line], colour: Colourer) -> None:
    """The old text and the new are coloured apart, as only each by itself is a program."""
    for signs in ("- ", "+ "):
        side = [line for line in lines if line.sign in signs]
        for line, spans in zip(side, colour([line.text for line in side]), strict=True):
            line.spans = spans


def _mark_changes(lines: list[_Line]) -> None:
    """Where some lines replace as many others, finds the part of each that differs."""
    for _, group in groupby(lines, lambda line: line.sign in "+-"):
        run = list(group)
        removed = [line for line in run if line.sign == "-"]
        added = [line for line in run if line.sign == "+"]
        for old, new in zip(removed, added, strict=True) if len(removed) == len(added) else ():
            start = _alike(old.text, new.text)
            end = _alike(old.text[start:][::-1], new.text[start:][::-1])
            if len((old.text[:start] + old.text[len(old.text) - end :]).strip()) > 2:
                old.changed = range(start, len(old.text) - end)
                new.changed = range(start, len(new.text) - end)


def _alike(old: str, new: str) -> int:
    """How many characters two texts share at their start, up to the edge of a word."""
    pairs = zip(_PIECES.findall(old), _PIECES.findall(new), strict=False)
    return sum(len(piece) for piece, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _remark(text: str) -> str:
    return f'<div class="gap">{escape(visible(text))}</div>'


def _row(line: _Line) -> str:
    if line.sign not in _KINDS:
        return _remark(line.text)
    parts, at = [], 0
    for kind, text in line.spans or [("", line.text)]:
        start, stop = max(line.changed.start - at, 0), max(line.changed.stop - at, 0)
        html = escape(text)
        if text[start:stop]:
            before, within, after = map(escape, (text[:start], text[start:stop], text[stop:]))
            html = f"{before}<mark>{within}</mark>{after}"
        parts.append(f'<span class="{kind}">{html}</span>' if kind else html)
        at += len(text)
    tag = {"+": "ins", "-": "del"}.get(line.sign, "code")
    return (
        f'<div class="line {_KINDS[line.sign]}" data-line="{line.number}">'
        f"<{tag}>{''.join(parts)}</{tag}></div>"
    )
