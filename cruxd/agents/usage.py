"""The tokens that a run has used, in the same terms for every agent CLI."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from cruxd.contract.result import Window
from cruxd.system.text import one_line


class Tokens(NamedTuple):
    """Each token is in exactly one of these."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0

    @classmethod
    def of(cls, *counts: object, input_has_cache: bool = False) -> "Tokens":
        """Reads the counts in the order of the fields. Some vendors count the cache as input."""
        tokens = cls(*map(count, counts))
        cached = (tokens.cache_read + tokens.cache_write) * input_has_cache
        return tokens._replace(input=max(tokens.input - cached, 0))


class Call(NamedTuple):
    """A request to a model."""

    id: str | None  # A later record with the same id is the same request, and replaces it.
    model: str | None  # None if it is the model that the run was started with
    tokens: Tokens
    at: float | None = None
    usd: float | None = None  # the CLI's own figure
    # A record may also be a sum over all the requests of the run, or of its whole conversation.
    sums: Literal["run", "conversation"] | None = None


class Metering(NamedTuple):
    """How to find a run's calls, which are JSON lines in its stdout or in its transcripts."""

    mark: bytes  # Only lines that hold this are worth parsing.
    read: Callable[[Mapping[str, object]], Iterable[Call | Window]]
    transcripts: Callable[[Path, str], Iterable[Path]]  # from `Invocation.transcripts` and the id
    stops_at_budget: bool = False  # whether the CLI itself enforces `Request.budget_usd`
    # Whether `transcripts` also gives others' files. The run's own name it, or open with its id.
    finds_others: bool = False


def amount(value: object, most: float) -> float | None:
    """The value, if it is a number from 0 to `most`, which NaN is not."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most:
        return float(value)
    return None


def count(value: object) -> int:
    return int(amount(value, 10**12) or 0)


def moment(timestamp: object) -> float | None:
    with suppress(ValueError):
        return datetime.fromisoformat(str(timestamp)).timestamp()
    return None


def name_of(value: object) -> str | None:
    return (one_line(value) or None) if isinstance(value, str) else None
