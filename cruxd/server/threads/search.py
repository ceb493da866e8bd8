"""Finds threads by the starts of their words, through an index that is written with them."""

import json
import re
import unicodedata
from collections.abc import Iterable

from cruxd.server.store import Tx
from cruxd.server.threads.queries import ADD_WORDS, FORGET_OTHER_WORDS, RARE_WORD

# Only this many characters of a thread are indexed, so that a pasted log delays no other writer.
_READ = 20_000
_LONGEST = 40
# For a word with fewer matches, starting from them is quicker than reading the newest threads.
_FEW = 5000
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


def words(text: str) -> set[str]:
    """Drops case and accents. Each word is in hex, which sorts alike in every database locale."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text[:_READ]).casefold())
    found = set(_WORD.findall(unicodedata.normalize("NFC", plain)))
    return {word[:_LONGEST].encode().hex() for word in found}


def as_keys(values: Iterable[str | int]) -> str:
    """Encodes a list so that both engines can read it with `SELECT key FROM json_each(…)`."""
    return json.dumps(dict.fromkeys(sorted(values), 0))


async def index(tx: Tx, item: int, title: str | None, text: str, *, again: bool = False) -> None:
    found = as_keys(words(f"{title or ''} {text}"))
    if again:
        await tx.run(FORGET_OTHER_WORDS, item=item, words=found)
    await tx.run(ADD_WORDS, item=item, words=found)


async def filters(tx: Tx, asked: str | None) -> dict[str, str | None]:
    """The arguments of `LIST_THREADS` that keep the threads with every word that was asked for."""
    if not asked:
        return {"words": None, "rare": None}
    wanted = words(asked) or {"g"}  # Punctuation alone must match nothing, and g is not hex.
    found = as_keys(wanted)
    rare = await tx.first(RARE_WORD, words=found, few=_FEW)
    if not rare and len(wanted) > 1:  # Words that are common apart may be rare together.
        rare = await tx.first(RARE_WORD, words=found, few=_FEW * 4)
    others = wanted - {rare}
    return {"rare": rare, "words": as_keys(others) if others else None}
