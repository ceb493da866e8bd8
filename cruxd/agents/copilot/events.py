"""What `copilot --output-format json` prints, and what its session file says of tokens."""

from collections.abc import Iterator
from pathlib import Path

from cruxd.agents.streams.errors import classify, with_status
from cruxd.agents.streams.progress import Step, call, failed, said
from cruxd.agents.streams.reading import Dialect, Event, Turn
from cruxd.agents.usage import Call, Metering, Tokens, moment
from cruxd.contract.result import Failure

_FAILURES: dict[str, Failure] = {"authentication": "auth", "rate_limit": "quota", "quota": "quota"}


def _take(turn: Turn, event: Event, whole: bool) -> None:
    data = found if isinstance(found := event.get("data"), dict) else {}
    kind = event["type"]
    if kind == "tool.execution_start":
        # A subagent's call counts too, as the main agent speaks again when its subagent is done.
        turn.go_on()
        turn.session = None
    elif event.get("agentId") or data.get("parentToolCallId"):
        pass
    elif kind == "assistant.message_start":
        # An answer that reaches the output limit is continued, and its start is only in deltas.
        turn.kept, turn.ended = len(turn.words), False
    elif kind == "assistant.message_delta":
        turn.hear(data.get("deltaContent"), whole=whole, paragraph=_opens_another(turn))
    elif kind == "model.call_failure":
        turn.take_back()
    elif kind == "assistant.message":
        _take_message(turn, data, whole)
    elif kind == "session.error":
        text = with_status(str(data.get("message", "")), status := data.get("statusCode"))
        turn.fail(_FAILURES.get(str(data.get("errorType"))) or classify(text, status), text)
    elif kind == "abort" and not (turn.ended or turn.failure):
        turn.fail("error", "Copilot was interrupted by a signal.", aborted=True)
    elif kind == "assistant.idle":
        turn.ended = True
    elif kind == "result":
        turn.name(event.get("sessionId") if whole else None)
        if event.get("exitCode") and not (turn.failure or turn.final):
            turn.fail("error", "Copilot ended on an error, and did not say which.")
        turn.ended = True


def _opens_another(turn: Turn) -> bool:
    """Whether the next words begin a second answer, as when a background task has woken it."""
    return turn.final and turn.kept == len(turn.words)


def _take_message(turn: Turn, data: Event, whole: bool) -> None:
    if data.get("toolRequests"):
        return turn.go_on()
    if whole or turn.kept == len(turn.words):  # The deltas hold all of a message that was cut.
        turn.take_back()
        turn.hear(data.get("content"), whole=whole, paragraph=_opens_another(turn))
    turn.kept, turn.final = len(turn.words), True
    return turn.fail(None)


DIALECT = Dialect(
    types=(
        *("assistant.message_start", "assistant.message_delta", "assistant.message"),
        *("assistant.idle", "model.call_failure", "tool.execution_start"),
        *("session.error", "abort", "result"),
    ),
    at_work=b'{"type":"tool.execution_start",',
    speech=rb'\{"type": ?"assistant\.message',
    take=_take,
    named_first=False,
)


def steps(event: Event) -> Iterator[Step]:
    match event:
        case {"type": "assistant.message", "data": {"content": text}}:
            yield said(text)
        case {"type": "tool.execution_start", "data": {"toolName": tool, **data}}:
            yield call(tool, data.get("arguments"))
        case {"type": "tool.execution_complete", "data": {"error": {"message": why}}}:
            yield failed(why)
        case {"type": "tool.execution_complete", "data": {"result": {"content": str(output)}}}:
            yield Step(output=output)
        case {"type": "session.error", "data": {"message": why}}:
            yield failed(why)


def _calls(event: Event) -> Iterator[Call]:
    match event:
        case {"type": "session.usage_record", "data": {"usage": {"model": str(model), **used}}}:
            keys = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
            tokens = Tokens.of(*map(used.get, keys), input_has_cache=True)
            yield Call(None, model, tokens, moment(event.get("timestamp")))


def _transcripts(folder: Path, session: str) -> Iterator[Path]:
    return folder.glob(f"*/{session}/events.jsonl")


METERING = Metering(b'"session.usage_record"', _calls, _transcripts)
