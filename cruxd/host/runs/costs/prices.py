"""Puts a price on tokens."""

import json
import sys
from datetime import date
from functools import lru_cache
from threading import Lock

from cruxd.agents.usage import Tokens
from cruxd.system import children

Tiers = list[tuple[int, list[float]]]

# What caps and budgets charge for a model whose price is unknown: a large model's, as of 2026.
ASSUMED: Tiers = [(0, [5, 25, 0.5, 6.25, 10])]
_ASKING = Lock()  # Runs that end together would each start the same program.


def of(model: str | None) -> Tiers:
    """Empty if its price is unknown. The first call for a model blocks for a moment."""
    if not (model and model.isprintable()):
        return []
    with _ASKING:
        return _ask(model[:200], date.today())


@lru_cache(maxsize=64)
def _ask(model: str, _day: date) -> Tiers:
    """A price may depend on the date, so an answer is kept for a day."""
    argv = [sys.executable, "-P", "-m", f"{__package__}.price_list", model]
    try:
        said = children.output_of(children.Command(argv, "/", {}), timeout=30)
        return [(start, rates) for start, rates in json.loads(said)]
    except ValueError:
        return []


def usd(tiers: Tiers, tokens: Tokens, *, one_request: bool) -> float:
    """A long prompt costs more for each token, which a sum over many requests cannot show."""
    prompt = (sum(tokens) - tokens.output) * one_request
    rates = [rates for start, rates in tiers if prompt > start or not start][-1]
    return sum(count * rate for count, rate in zip(tokens, rates, strict=True)) / 1e6
