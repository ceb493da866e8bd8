"""What `codex exec --json` prints, and what its session file says of tokens and limits."""

from collections.abc import Iterator
from pathlib import Path

from cruxd.agents.streams.errors import classify
from cruxd.agents.streams.progress import Step, call, failed, said
from cruxd.agents.streams.reading import Dialect, Event, Turn
from cruxd.agents.usage import Call, Metering, Tokens, amount, count, moment, name_of
from cruxd.contract.result import Window

# A command may go on in the background, so its end says nothing about the words around it.
_NO_NEW_WORK = ("command_execution", "reasoning", "error", "todo_list", None)
_WINDOWS = {300: "five_hour", 10080: "seven_day"}


def _take(turn: Turn, event: Event, whole: bool) -> None:
    match event:
        case {"type": "thread.started"}:
            turn.name(event.get("thread_id") if whole else None)
        case {"type": "turn.started" | "item.started"}:
            turn.go_on()
        case {"type": "item.completed", "item": {"type": "agent_message", **item}}:
            if item.get("phase") == "commentary":
                turn.go_on()
            else:
                turn.hear(item.get("text"), whole=whole, paragraph=True)
                turn.fail(None)
        case {"type": "item.completed", "item": {"type": kind}} if whole or kind == "file_change":
            if kind not in _NO_NEW_WORK and not turn.ended:
                turn.go_on()
        case {"type": "turn.completed"}:
            turn.fail(None)
            turn.ended = True
        case {"type": "turn.failed"}:
            error = event.get("error")
            text = str(error.get("message", "") if isinstance(error, dict) else error or "")
            turn.fail(classify(text), text)
            turn.ended = True


# `error` events are left out, because most are retries and the last is repeated by `turn.failed`.
DIALECT = Dialect(
    types=(
        *("thread.started", "turn.started", "turn.completed", "turn.failed"),
        *("item.started", "item.completed"),
    ),
    at_work=b'{"type":"item.started",',
    speech=rb'"agent_message"',
    take=_take,
)


def steps(event: Event) -> Iterator[Step]:
    match event:
        case {"type": "error", "message": message}:
            yield failed(message)
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            yield call("shell", {"command": command})
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": tool, **more}}:
            yield call(tool, more.get("arguments"))
        case {"type": "item.completed", "item": dict(item)}:
            yield from _steps_of_item(item)


def _steps_of_item(item: Event) -> Iterator[Step]:
    match item:
        case {"type": "agent_message", "text": text}:
            yield said(text)
        case {"type": "command_execution", "aggregated_output": str(output)}:
            step = failed(output) if item.get("status") == "failed" else Step()
            yield step._replace(output=output)
        case {"type": "file_change", "changes": list(changes)}:
            yield from (call("edit", change) for change in changes)
        case {"type": "web_search"}:
            yield call("search", item)


def _tokens(usage: Event) -> Tokens:
    keys = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
    return Tokens.of(*map(usage.get, keys), input_has_cache=True)


def _calls(event: Event) -> Iterator[Call | Window]:
    match event:
        case {"type": "token_usage_record", "payload": {"usage": dict(usage), **record}}:
            id, model = name_of(record.get("response_id")), name_of(record.get("model"))
            at = moment(event.get("timestamp"))
            yield Call(id, model, _tokens(usage), at)
        case {"type": "turn.completed", "usage": dict(usage)}:
            yield Call("turn", None, _tokens(usage), sums="conversation")
        case {"payload": {"type": "token_count", "rate_limits": dict(limits)}}:
            for window in (limits.get("primary"), limits.get("secondary")):
                if isinstance(window, dict) and (end := amount(window.get("resets_at"), 10**10)):
                    minutes = count(window.get("window_minutes"))
                    used = (amount(window.get("used_percent"), 1000) or 0) / 100
                    yield Window(_WINDOWS.get(minutes, f"{minutes}_minute"), used, end)


def _transcripts(folder: Path, session: str) -> Iterator[Path]:
    """The conversation's file, and the later ones, which may be its subagents'. Ids sort by age."""
    found = folder.glob("*/[0-9]*/*/*/rollout-*.jsonl")
    return (path for path in found if path.stem[-len(session) :] >= session)


METERING = Metering(b'"output_tokens"', _calls, _transcripts, finds_others=True)
