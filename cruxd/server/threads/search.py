"""Finds threads by the starts of their words, through an index that is written with them."""

import re
import unicodedata
from itertools import islice, zip_longest

from cruxd.server.store import Tx
from cruxd.server.store.sql import as_keys
from cruxd.server.threads.queries import (
    ADD_WORDS,
    COUNT_WORDS,
    FORGET_PASSING_WORDS,
    INDEXED_TO,
    INDEXED_WHOLE,
    NEXT_UNINDEXED,
    POSTS_TO_INDEX,
)

# Only this many different words of one text are indexed, so that a pasted log delays no other
# writer. A report of a hundred pages has fewer.
_MOST = 5000
_LONGEST = 40
_POSTS_AT_ONCE = 20
_STEPS_AT_ONCE = 25
# A search starts from the threads of its rarest word, if that has fewer than `_FEW`. Words that
# are commoner may still be rare together, so up to three that have fewer than `_MANY` are
# intersected. For any others, reading the newest threads is quicker.
_FEW = 2000
_MANY = 30_000
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


def words(text: str) -> set[str]:
    """Drops case and accents. Each word is in hex, which sorts alike in every database locale."""
    unrepeated = " ".join(islice(dict.fromkeys(text.split()), 4 * _MOST))[: _MOST * _LONGEST]
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", unrepeated).casefold())
    found = dict.fromkeys(_WORD.findall(unicodedata.normalize("NFC", plain)))
    return {word[:_LONGEST].encode().hex() for word in islice(found, _MOST)}


def number_in(asked: str | None) -> int | None:
    """The thread that a search such as `124` or `#124` names."""
    found = re.fullmatch(r"#? ?([0-9]{1,18})", asked or "")
    return int(found[1]) if found else None


async def index_post(tx: Tx, item: int, text: str) -> None:
    await tx.run(ADD_WORDS, item=item, words=as_keys(words(text)), lasting=True)


async def index_heading(tx: Tx, item: int, old: str, new: str) -> None:
    """Follows a change of a thread's title or status line. Words that a post has stay."""
    before, after = words(old), words(new)
    if before - after:
        await tx.run(FORGET_PASSING_WORDS, item=item, words=as_keys(before - after))
    if after - before:
        await tx.run(ADD_WORDS, item=item, words=as_keys(after - before), lasting=False)


async def catch_up(tx: Tx) -> float | None:
    """One round of the duty that indexes what was posted under an older schema."""
    for _ in range(_STEPS_AT_ONCE):
        if not (thread := await tx.first(NEXT_UNINDEXED)):
            tx.ring("indexed")
            return None
        posts = await tx.all(
            POSTS_TO_INDEX, item=thread.item, after=thread.indexed_to, limit=_POSTS_AT_ONCE
        )
        found = set().union(*(words(post.text) for post in posts))
        await tx.run(ADD_WORDS, item=thread.item, words=as_keys(found), lasting=True)
        if len(posts) == _POSTS_AT_ONCE:
            await tx.run(INDEXED_TO, item=thread.item, event=posts[-1].id)
        else:
            await index_heading(tx, thread.item, "", thread.status or "")
            await tx.run(INDEXED_WHOLE, item=thread.item)
        if len(found) > _MOST:
            break
    return 0.001


async def is_whole(tx: Tx) -> bool:
    """Whether every post is in the index. The topic that this watches rings when it is."""
    tx.watch("indexed")
    return not await tx.first(NEXT_UNINDEXED)


async def filters(tx: Tx, asked: str | None) -> dict[str, str | None]:
    """The arguments of `LIST_THREADS` that keep the threads with every word that was asked for."""
    # Punctuation alone must match nothing, and g is not hex.
    wanted = (words(asked) or {"g"}) if asked else set()
    rarest = await _worth_listing(tx, wanted) if wanted else []
    others = wanted - set(rarest)
    starts = dict(zip_longest(("first", "second", "third"), rarest))
    return {**starts, "words": as_keys(others) if others else None}


async def _worth_listing(tx: Tx, wanted: set[str]) -> list[str]:
    counts = await tx.all(COUNT_WORDS, words=as_keys(wanted), most=_FEW, rank=True)
    if counts[0].threads < _FEW:
        return [counts[0].word]
    if len(counts) == 1:
        return []
    likeliest = as_keys(row.word for row in counts[:3])
    counts = await tx.all(COUNT_WORDS, words=likeliest, most=_MANY, rank=False)
    return [row.word for row in counts if row.threads < _MANY]
