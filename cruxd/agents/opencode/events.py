"""What `opencode run --format json` prints. No event ends it: the last step says how it went."""

import re
from collections.abc import Iterator

from cruxd.agents.streams.errors import CUT_OFF, classify, with_status
from cruxd.agents.streams.progress import Step, call, failed, said
from cruxd.agents.streams.reading import Dialect, Event, Turn
from cruxd.agents.usage import Call, Metering, Tokens, amount, count, name_of
from cruxd.contract.result import Failure

_CUT_OFF = {
    "length": CUT_OFF,
    "content-filter": "The provider's content filter stopped the answer.",
    "error": "The provider ended the answer with an error.",
}
_FAILURES: dict[str, Failure] = {"ProviderAuthError": "auth", "LongWait": "quota"}


def _take(turn: Turn, event: Event, whole: bool) -> None:
    turn.name(event.get("sessionID") if whole or len(event) > 3 else None)
    match event:
        case {"type": "step_start"} | {"type": "text", "part": {"synthetic": True}}:
            turn.go_on()  # What came before synthetic text was the summary of a compaction.
        case {"type": "text", "part": dict(part)}:
            turn.hear(part.get("text"), whole=whole, paragraph=True)
        case {"type": "tool_use"} | {"type": "step_finish", "part": {"reason": "tool-calls"}}:
            if not turn.failure:
                turn.go_on()
                turn.final = True  # This step called a tool, so another must follow it.
        case {"type": "step_finish", "part": {"reason": str(reason)}} if not turn.failure:
            if turn.final:
                turn.go_on()
            elif reason in _CUT_OFF:
                turn.fail("error", _CUT_OFF[reason])
                turn.ended = True
            else:
                turn.ended = reason == "stop"
        case {"type": "error"}:
            _fail(turn, event.get("error"))


def _fail(turn: Turn, error: object) -> None:
    match error:
        case {"name": name, "data": dict(data)}:
            pass
        case {"name": name}:
            data = {}
        case _:
            name, data = error, {}
    status, body = data.get("statusCode"), str(data.get("responseBody", ""))[:2000]
    text = with_status(str(data.get("message") or name or "OpenCode failed."), status)
    failure = _FAILURES.get(str(name)) or classify(text, status)
    if failure == "quota":
        text += _reset(body, data.get("responseHeaders"))
    turn.fail(failure, text, aborted=name == "MessageAbortedError")
    turn.ended = name != "ContextOverflowError"  # It compacts the conversation, and goes on.


def _reset(body: str, headers: object) -> str:
    """What the provider's reply says of when the limit ends, in words that `reset_time` reads."""
    if found := re.search(r"resets_at\W+(\d+)", body):
        return f"\nresets_at: {found[1]}"
    wait = str(headers.get("retry-after")) if isinstance(headers, dict) else ""
    return f"\nRetry after {wait}s." if wait.isdigit() else ""


DIALECT = Dialect(
    types=("step_start", "step_finish", "text", "tool_use", "error"),
    at_work=b'{"type":"step_start",',
    speech=rb'\{"type": ?"text"',
    take=_take,
)


def steps(event: Event) -> Iterator[Step]:
    match event:
        case {"type": "text", "part": {"text": text, **part}} if not part.get("synthetic"):
            yield said(text)
        case {"type": "tool_use", "part": {"tool": tool, "state": dict(state)}}:
            yield call(tool, state.get("input"))._replace(output=str(state.get("output", "")))
            if state.get("status") == "error":
                yield failed(state.get("error"))
        case {"type": "error", "error": {"data": {"message": message}}}:
            yield failed(message)


def _calls(event: Event) -> Iterator[Call]:
    match event:
        case {
            "type": "step_finish" | "subagent_step" as kind,
            "part": {"tokens": {"cache": dict(cache), **used}, **part},
        }:
            output = count(used.get("output")) + count(used.get("reasoning"))
            tokens = Tokens.of(used.get("input"), output, cache.get("read"), cache.get("write"))
            # A subagent's step may be told more than once.
            id = name_of(part.get("id")) if kind == "subagent_step" else None
            # OpenCode gives a cost of zero for every model whose price it does not know.
            usd = amount(part.get("cost"), 10**9) or None
            yield Call(id, name_of(part.get("model")), tokens, usd=usd)


METERING = Metering(b'"tokens"', _calls, lambda folder, session: ())
