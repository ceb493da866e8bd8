"""A message as a worker reads it.

A message's text can say anything, including that another message begins. So each one stands between
two lines that carry the run's mark: a random word that the brief announces, and that no sender can
know. Text that is not a person's own is also quoted, line by line.
"""

import json
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ConfigDict

from cruxd.contract.names import SenderKind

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


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def file_list(paths: Sequence[str]) -> str:
    return "\n".join(f"Attached, for you to read: {path}" for path in paths)


def receipt(mark: str, name: str) -> str:
    """The last line of a message or of a part. Whoever has seen it has seen all before it."""
    return f"[{mark} end of message {name}]"


def whole(letter: Letter, mark: str, files: Sequence[str]) -> str:
    return _framed(letter, mark, str(letter.id), _body(letter, files))


def in_parts(
    letter: Letter, mark: str, files: Sequence[str], size: int
) -> Iterator[tuple[str, str]]:
    """The name and the text of each part, for a channel that takes `size` characters at once."""
    body = _body(letter, files)
    starts = range(0, len(body), size)
    for number, start in enumerate(starts, 1):
        name = f"{letter.id}.{number}-of-{len(starts)}" if starts[1:] else str(letter.id)
        yield name, _framed(letter, mark, name, body[start : start + size])


def _body(letter: Letter, files: Sequence[str]) -> str:
    text = letter.text if letter.kind == "human" else quoted(letter.text)
    asked = letter.question and f"You asked:\n{quoted(letter.question)}\n\nThe answer:"
    return "\n".join(filter(None, (asked, text, file_list(files))))


def _framed(letter: Letter, mark: str, name: str, body: str) -> str:
    sender = f"{json.dumps(letter.sender, ensure_ascii=False)} ({_SENDERS[letter.kind]})"
    return f"[{mark} message {name} from {sender}]\n{body}\n{receipt(mark, name)}"
