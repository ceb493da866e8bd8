"""A message as a worker reads it.

A message's text can say anything, including that another message begins. So each one stands between
two lines that carry the run's mark: a random word that the brief announces, and that no sender can
know. Text that is not a person's own is also quoted, line by line.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from cruxd.contract.names import SenderKind
from cruxd.system.markdown import quoted

_SENDERS: dict[SenderKind, str] = {
    "human": "the owner",
    "agent": "an agent, not the owner",
    "cruxd": "cruxd itself, not the owner",
    "forge": "on the forge, not the owner",
}


class Letter(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    id: int
    sender: str
    kind: SenderKind
    text: str
    question: str | None = None  # This is the need that the text answers.


def byline(name: str, kind: SenderKind | None) -> str:
    return json.dumps(name, ensure_ascii=False) + (f" ({_SENDERS[kind]})" if kind else "")


def file_list(paths: Sequence[str]) -> str:
    return "\n".join(f"Attached, for you to read: {path}" for path in paths)


class Part(NamedTuple):
    """One of the `total` pieces in which a message is passed to a running worker."""

    message: int
    number: int = 1
    total: int = 1

    def __str__(self) -> str:
        return f"{self.message}" + f", part {self.number} of {self.total}" * (self.total > 1)


def whole(letter: Letter, mark: str, files: Sequence[str]) -> str:
    return _framed(letter, mark, Part(letter.id), _body(letter, files))


def in_parts(letter: Letter, mark: str, files: Sequence[str], size: int) -> dict[Part, str]:
    """The text of each part, for a channel that takes about `size` characters at once."""
    body = _body(letter, files)
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    parts = {Part(letter.id, n, len(pieces)): piece for n, piece in enumerate(pieces, 1)}
    return {part: _framed(letter, mark, part, piece) for part, piece in parts.items()}


def parts_in(text: str, mark: str) -> set[Part]:
    """The parts whose last line is in a text."""
    number = "([0-9]{1,18})"
    ends = re.findall(rf"\[{mark} end of message {number}(?:, part {number} of {number})?]", text)
    return {Part(*(int(digits) for digits in end if digits)) for end in ends}


def complete(parts: Set[Part]) -> tuple[int, ...]:
    """The messages of which no part is missing."""
    counts = Counter((part.message, part.total) for part in parts)
    return tuple(sorted(message for (message, total), n in counts.items() if n == total))


def _body(letter: Letter, files: Sequence[str]) -> str:
    text = letter.text if letter.kind == "human" else quoted(letter.text)
    asked = letter.question and f"You asked:\n{quoted(letter.question)}\n\nThe answer:"
    return "\n".join(filter(None, (asked, text, file_list(files))))


def _framed(letter: Letter, mark: str, part: Part, body: str) -> str:
    sender = byline(letter.sender, letter.kind)
    return f"[{mark} message {part} from {sender}]\n{body}\n[{mark} end of message {part}]"
