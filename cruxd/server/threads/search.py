"""Finds threads by the starts of their words, through an index that is written with them."""

import json
import re
import unicodedata
from collections.abc import Iterable

from cruxd.server.store import Row, Tx
from cruxd.server.threads.queries import ADD_WORDS, FORGET_OTHER_WORDS, RARE_WORD

_READ = 20_000  # characters of a thread, so that a pasted log does not hold up other writers
_LONGEST = 40
_FEW = 5000  # matches, below which it is quicker to start from them than from the newest threads
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


def words(text: str) -> set[str]:
    """Without case or accents. In hex, which sorts by prefix whatever the database's locale."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text[:_READ]).casefold())
    found = set(_WORD.findall(unicodedata.normalize("NFC", plain)))
    return {word[:_LONGEST].encode().hex() for word in found}


def as_keys(values: Iterable[str | int]) -> str:
    """The one way to pass a list to both engines: each can `SELECT key FROM json_each(…)`."""
    return json.dumps(dict.fromkeys(sorted(values), 0))


async def index(tx: Tx, item: int, title: str | None, text: str, *, again: bool = False) -> None:
    found = as_keys(words(f"{title or ''} {text}"))
    if again:
        await tx.run(FORGET_OTHER_WORDS, item=item, words=found)
    await tx.run(ADD_WORDS, item=item, words=found)


async def filters(tx: Tx, asked: str | None) -> Row:
    """The arguments of `threads.list` that keep the threads with every word that was asked for."""
    if not asked:
        return {"words": None, "rare": None}
    wanted = words(asked) or {"g"}  # punctuation alone matches nothing: g is not hex
    found = as_keys(wanted)
    rare = await tx.first(RARE_WORD, words=found, few=_FEW)
    if not rare and len(wanted) > 1:  # words that are common apart may be rare together
        rare = await tx.first(RARE_WORD, words=found, few=_FEW * 4)
    others = wanted - {rare and rare["key"]}
    return {"rare": rare and rare["key"], "words": as_keys(others) if others else None}
