"""Finds claude's requests in its stream or its transcripts, for a run that gave no cost."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cruxd.agents.usage import Call, Metering, Tokens, amount, count, moment, name_of
from cruxd.contract.result import Window
from cruxd.system.text import one_line

# Before this version, `total_cost_usd` began again from zero whenever a session was resumed.
_KEEPS_ITS_TOTAL = (2, 1, 277)


def restarts_its_cost(version: str) -> bool:
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", version)
    return bool(found and tuple(map(int, found.groups())) < _KEEPS_ITS_TOTAL)


def windows(info: Mapping[str, object]) -> Iterator[Window]:
    """The subscription's windows in the `rate_limit_info` of an event."""
    unified = info.get("unifiedWindows")
    each = unified if isinstance(unified, dict) else {str(info.get("rateLimitType")): info}
    for name, window in list(each.items())[:8]:
        fields = window if isinstance(window, dict) else {}
        used, end = amount(fields.get("utilization"), 10), amount(fields.get("resetsAt"), 10**10)
        if used is not None and end:
            yield Window(one_line(name, 40), used, end)


def _calls(event: Mapping[str, object]) -> Iterator[Call]:
    match event:
        case {
            "type": "assistant",
            "message": {"model": str(model), "usage": dict(used), **message},
        }:
            split = used.get("cache_creation")
            long = count(split.get("ephemeral_1h_input_tokens")) if isinstance(split, dict) else 0
            tokens = Tokens.of(
                *map(used.get, ("input_tokens", "output_tokens", "cache_read_input_tokens")),
                count(used.get("cache_creation_input_tokens")) - long,
                long,
            )
            yield Call(name_of(message.get("id")), model, tokens, moment(event.get("timestamp")))
        # claude writes this as it exits, even on a signal, and counts on from it when resumed.
        case {"type": "cost-state", "totalCostUSD": usd} if amount(usd, 10**9):
            yield Call(None, None, Tokens(), usd=amount(usd, 10**9), sums="conversation")


def _transcripts(folder: Path, session: str) -> Iterator[Path]:
    for path in folder.glob(f"projects/*/{session}.jsonl"):
        yield path
        yield from path.with_suffix("").glob("subagents/**/*.jsonl")


METERING = Metering(b'okens"', _calls, _transcripts, stops_at_budget=True)
