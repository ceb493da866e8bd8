"""Makes other people's text safe to store, and to print on a terminal."""

import re
from collections.abc import Iterable

_ESCAPES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles, links, the clipboard
    r"|\x1b[ -/]*[0-~]"
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SURROGATES = re.compile(r"[\ud800-\udfff]")
_BLOCK_MARKS = re.compile(
    r"^[ \t]*(?:```.*|[-=*_|: ]{3,}$|(?:#{1,6} |> ?|[-*+] (?:\[[ xX]\] )?)+)", re.MULTILINE
)
_INLINE_MARKS = re.compile(
    r"`+([^`\n]+)`+|!?\[([^][\n]*)\]\([^()\n]*\)|(?<!\w)(\*{1,3}|~~)(?=[^\s*])([^*\n]*[^\s*])\3(?!\w)"
)


def clean(text: str) -> str:
    """Drops escape codes and control characters, and replaces lone surrogates."""
    if text.isprintable():
        return text
    text = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _SURROGATES.sub("\ufffd", _CONTROLS.sub("", text))


def one_line(text: str, width: int = 120) -> str:
    """The start of a text on a single line, for a row, a status line or a notification."""
    line = " ".join(clean(text.lstrip()[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def plain(markdown: str) -> str:
    """The start of a text without its Markdown, for a summary. Underscores stay."""

    def inner(mark: re.Match[str]) -> str:
        return mark[1] or _INLINE_MARKS.sub(inner, mark[2] or mark[4] or "")

    return _INLINE_MARKS.sub(inner, _BLOCK_MARKS.sub("", markdown.lstrip()[:2000]))


def some_of(names: Iterable[str], most: int = 20) -> str:
    """The first few names, in the order given, and how many more there are."""
    listed = list(dict.fromkeys(names))
    shown = ", ".join(one_line(legible(name), 200) for name in listed[:most])
    return shown + f" and {len(listed) - most:,} more" * (len(listed) > most)


def span(seconds: float) -> str:
    """A length of time as people say it: `42s`, `3m 07s`, `2h 05m`, `3d 04h`."""
    minutes, secs = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours:02}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {secs:02}s" if minutes else f"{secs}s"


def legible(name: str) -> str:
    """Writes the bytes of a file name that are not UTF-8 as `\\xe9`, so that it can be stored."""
    if name.isascii():
        return name
    return _SURROGATES.sub(lambda odd: f"\\x{ord(odd[0]) & 0xFF:02x}", name)


def dollars(usd: float | None, *, estimated: bool = False, incomplete: bool = False) -> str:
    """A cost that says how sure it is. `incomplete` means that a part of it has no known price."""
    if usd is None or (incomplete and not usd):
        return "cost unknown"
    figure = f"at least ${usd:.2f} (estimated)" if estimated else f"${usd:.2f}"
    return figure + " plus an unknown cost" * incomplete
