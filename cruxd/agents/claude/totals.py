"""Adds a run's result objects up to one Result, trusting no field to have its usual type."""

from dataclasses import replace
from typing import NamedTuple

from cruxd.agents.claude.errors import classify
from cruxd.agents.claude.framing import MAX_RESULT
from cruxd.agents.claude.salvage import Fields
from cruxd.agents.streams.progress import subject
from cruxd.agents.streams.reading import SAFE_NAME
from cruxd.agents.usage import amount
from cruxd.contract.result import Result
from cruxd.system.text import clean, one_line

_MAX_DENIED = 100
_LINK_SIZE = 200  # what keeping one result's words costs, however few they are


class _Words(NamedTuple):
    """One result's texts, linked to those before so that adding one copies nothing."""

    before: "_Words | None"
    earlier: list[str]
    text: str


class Totals(NamedTuple):
    """The sum of the result objects that have been read so far."""

    facts: Result = Result(whole=False)  # all but the report
    words: _Words | None = None
    size: int = 0

    def plus(self, fields: Fields) -> "Totals":
        values, before = fields.values, self.facts
        subtype = _name(values.get("subtype"))
        status = _count(values.get("api_error_status"), 999)
        said, errors = _texts(values.get("result")), _texts(values.get("errors"))
        flag, reason = values.get("is_error"), _name(values.get("terminal_reason"))
        if flag is None and not fields.whole:
            signs = (status, errors, values.get("api_error_type"), values.get("api_error"))
            flag = any(signs) or (reason or "").startswith(("api_error", "aborted"))
        is_error = flag in (True, "true") or (subtype or "").startswith("error_")
        aborted = (reason or "").startswith("aborted")
        if aborted:  # The text that comes with this is a diagnostic that only claude's makers read.
            errors = ["claude was interrupted, as by Ctrl-C or SIGINT.", *errors]
        error = "\n".join(dict.fromkeys(said + errors)) if is_error else ""
        text = "" if is_error else "\n\n".join(said)
        earlier = _texts(values.get("earlier_results"))
        turns = _count(values.get("num_turns"), 10**6)
        cost = amount(values.get("total_cost_usd"), 10**9)
        denied = dict.fromkeys((*before.denied, *_denied(values.get("permission_denials"))))
        # Only the sum is bounded here, and the first words are kept: they are the real report.
        full = self.size > MAX_RESULT and bool(text or earlier)
        facts = Result(
            whole=fields.whole,
            partial=before.partial or full or self._lost_words(fields, is_error),
            typed=values.get("type") == "result",
            failure=classify(error, subtype, status) if is_error else None,
            aborted=is_error and aborted,
            error=error,
            session_id=_name(values.get("session_id")) or before.session_id,
            turns=before.turns if turns is None else turns + (before.turns or 0),
            total_cost_usd=before.total_cost_usd if cost is None else cost,
            model=_dearest(values.get("modelUsage")) or before.model,
            denied=tuple(denied)[:_MAX_DENIED],
        )
        if full or not (text or earlier):
            return Totals(facts, self.words, self.size)
        size = self.size + _LINK_SIZE + len(text) + sum(map(len, earlier))
        return Totals(facts, _Words(self.words, earlier, text), size)

    def result(self, resets_at: float | None) -> Result:
        links, link = [], self.words
        while link:
            links.append(link)
            link = link.before
        texts: list[str] = []
        seen: set[str] = set()
        for link in reversed(links):
            # A stream has already given, as events, what `earlier_results` repeats.
            new = [text for text in link.earlier if text not in seen] + [link.text]
            texts += filter(None, new)
            seen.update(new)
        failure = self.facts.failure
        if resets_at and failure in ("error", "auth"):
            failure = "quota"  # The API's last word was a refusal, however the error is worded.
        return replace(self.facts, report="\n\n".join(texts), failure=failure, resets_at=resets_at)

    def _lost_words(self, fields: Fields, is_error: bool) -> bool:
        if fields.whole:
            return False
        values = fields.values
        if not is_error and ("result" in fields.cut or values.get("result") is None):
            return True
        # A reply to a background task carries the real report last, where a cut loses it.
        follows_another = "origin" in values or bool(values.get("result_index"))
        missing = follows_another and not values.get("earlier_results")
        return not self.words and (missing or "earlier_results" in fields.cut)


def _dearest(usage: object) -> str | None:
    """The model that cost most, and so is the run's own and not a helper's."""
    models = usage if isinstance(usage, dict) else {}
    costs = {name: of.get("costUSD") for name, of in models.items() if isinstance(of, dict)}
    dearest = max(costs, key=lambda name: amount(costs[name], 10**9) or 0, default=None)
    return dearest and one_line(dearest)


def _count(value: object, most: int) -> int | None:
    number = amount(value, most)
    return int(number) if number is not None and number.is_integer() else None


def _name(value: object) -> str | None:
    return value if isinstance(value, str) and SAFE_NAME.fullmatch(value) else None


def _texts(value: object) -> list[str]:
    """The cleaned strings of a value that should be a string or a list of them, less the blank."""
    items = value if isinstance(value, list) else [value]
    return [text for item in items if isinstance(item, str) and (text := clean(item)).strip()]


def _denied(denials: object) -> list[str]:
    calls = []
    for denial in denials if isinstance(denials, list) else ():
        if isinstance(denial, dict) and isinstance(tool := denial.get("tool_name"), str):
            # An allow rule names a Bash call by its command, and any other by the tool alone.
            command = subject(denial.get("tool_input")) if tool == "Bash" else ""
            calls.append(f"Bash({command})" if command else one_line(tool))
    return list(filter(None, calls))
