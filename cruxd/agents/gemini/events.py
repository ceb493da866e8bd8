"""What `gemini -o stream-json` prints, and what its session file says of tokens."""

import re
from collections.abc import Iterator
from pathlib import Path

from cruxd.agents.streams.errors import CUT_OFF, classify
from cruxd.agents.streams.progress import Step, call, failed, said
from cruxd.agents.streams.reading import Dialect, Event, Turn
from cruxd.agents.usage import Call, Metering, Tokens, count, moment
from cruxd.contract.result import Failure

_FAILURES: dict[object, Failure] = {
    "FatalAuthenticationError": "auth",
    "FatalTurnLimitedError": "limit",
    "TerminalQuotaError": "quota",
    "RetryableQuotaError": "quota",
}
_EMPTY = re.compile(
    r"empty response|no (final )?(response )?text|only (internal )?(thought|reason)"
)


def _take(turn: Turn, event: Event, whole: bool) -> None:
    match event:
        case {"type": "init"}:
            turn.name(event.get("session_id") if whole else None)
        case {"type": "tool_use" | "tool_result"}:
            turn.go_on()
        case {"type": "message", "role": "assistant"}:
            turn.hear(event.get("content"), whole=whole)
            turn.failure, turn.error = None, ""
        case {"type": "model_request"}:
            if turn.reason in ("STOP", "MAX_TOKENS"):
                turn.kept = len(turn.words)
            turn.take_back()  # Any other request is being tried again, from its first word.
            turn.reason = None
        case {"type": "model_finish", "finishReason": str(reason)}:
            turn.reason = reason
        # The result after either of these may still say `success`.
        case {"type": "error", "message": str(message)}:
            if event.get("severity") == "error" or message.startswith("Loop detected"):
                turn.fail("limit" if "session turns" in message else classify(message), message)
        case {"type": "result", "error": {"message": str(message), **error}}:
            kind = str(error.get("type"))
            aborted = kind == "FatalCancellationError"
            turn.fail(_FAILURES.get(kind) or classify(message), message, aborted=aborted)
            turn.ended = True
        case {"type": "result", "status": "success" | "error" as status}:
            if _EMPTY.search(turn.error):
                turn.go_on()
            elif turn.reason not in (None, "STOP") and not turn.failure:
                stopped = f"The provider stopped the answer ({turn.reason})."
                turn.fail("error", CUT_OFF if turn.reason == "MAX_TOKENS" else stopped)
            elif status == "error" and not turn.failure:
                turn.fail("error", "Gemini ended on an error, and did not say which.")
            turn.ended = True


DIALECT = Dialect(
    types=(
        *("init", "message", "tool_use", "tool_result", "error", "result"),
        *("model_request", "model_finish"),  # These two come from hooks.py.
    ),
    at_work=b'{"type":"tool_result",',
    speech=rb'"role": ?"assistant"',
    take=_take,
)


def steps(event: Event) -> Iterator[Step]:
    match event:
        case {"type": "message", "role": "assistant", "content": text}:
            yield said(text)
        case {"type": "tool_use", "tool_name": tool}:
            yield call(tool, event.get("parameters"))
        case {"type": "tool_result", "error": {"message": why}} | {"type": "error", "message": why}:
            yield failed(why)
        case {"type": "tool_result", "output": str(output)}:
            yield Step(output=output)


def _calls(event: Event) -> Iterator[Call]:
    match event:
        case {"type": "gemini", "id": str(id), "model": str(model), "tokens": dict(used)}:
            sent = count(used.get("input")) + count(used.get("tool"))
            output = count(used.get("output")) + count(used.get("thoughts"))
            tokens = Tokens.of(sent, output, used.get("cached"), input_has_cache=True)
            yield Call(id, model, tokens, moment(event.get("timestamp")))
        case {"type": "result", "stats": {"models": dict(models)}}:
            for model, used in models.items():
                if isinstance(used, dict):
                    sent = count(used.get("input_tokens"))
                    # Thinking is billed as output, and is counted only in the total.
                    rest = count(used.get("total_tokens")) - sent
                    output = max(rest, count(used.get("output_tokens")))
                    tokens = Tokens.of(sent, output, used.get("cached"), input_has_cache=True)
                    yield Call(model, model, tokens, sums="run")


def _transcripts(folder: Path, session: str) -> Iterator[Path]:
    return folder.glob(f"*/chats/session-*-{session[:8]}.jsonl")


METERING = Metering(b'tokens"', _calls, _transcripts)
