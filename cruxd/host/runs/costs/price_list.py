"""Prints a model's prices as JSON, from the data that genai-prices was installed with.

This is a program of its own, because that data takes 24 MB and a quarter of a second to load, and
the daemon would keep it for ever. Nothing here asks genai-prices to fetch newer prices.
"""

import json
import re
import sys
from contextlib import suppress
from decimal import Decimal

from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelPrice, TieredPrices

# For each field of `Tokens`, the prices that may apply to it, best first.
_KINDS = (
    ("input_mtok",),
    ("output_mtok",),
    ("cache_read_mtok", "input_mtok"),
    ("cache_write_mtok", "input_mtok"),
    ("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
)


def _find(model: str) -> ModelPrice | None:
    provider, _, name = model.partition("/")
    last = model.rpartition("/")[2]
    for ref, provider_id in ((name, provider), (last, None), (_newest_of(last), None)):
        with suppress(LookupError):
            if ref:
                return calc_price(Usage(), ref, provider_id=provider_id).model_price
    return None


def _newest_of(family: str) -> str | None:
    """A name with no version, such as `opus` or `claude-opus`, means the newest of its family."""
    versioned = re.compile(rf"(claude-)?{re.escape(family)}(-\d\d?)+")
    ids = (model.id for provider in get_snapshot().providers for model in provider.models)
    matching = filter(versioned.fullmatch, ids)
    return max(matching, key=lambda id: list(map(int, re.findall(r"\d+", id))), default=None)


def _at(price: Decimal | TieredPrices, start: int) -> float:
    if not isinstance(price, TieredPrices):
        return float(price)
    return float([price.base, *(tier.price for tier in price.tiers if tier.start <= start)][-1])


def tiers(model: str) -> list[tuple[int, list[float]]]:
    """Each size of prompt above which prices change, with the dollars for a million tokens."""
    known = vars(found) if (found := _find(model)) else {}
    usable = [[known[key] for key in keys if known.get(key) is not None] for keys in _KINDS]
    if not all(usable):
        return []
    prices = [best for best, *_ in usable]
    starts = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    return [(start, [_at(price, start) for price in prices]) for start in sorted({0, *starts})]


if __name__ == "__main__":
    print(json.dumps(tiers(sys.argv[1])))
