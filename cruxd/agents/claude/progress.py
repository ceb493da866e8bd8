"""Says in a few words what a line of a worker's stream, or of its transcript, shows it doing."""

import json
import re
from datetime import UTC, datetime

from cruxd.agents.streams.progress import call, failed, said

_TIMESTAMP = re.compile(rb'"timestamp":"([^"]+)"')


def event_of(line: bytes) -> object:
    """The JSON value on a line, or None if it holds none."""
    try:
        return json.loads(line.decode("utf-8-sig", errors="replace"), strict=False)
    except (RecursionError, ValueError):
        return None


def describe(line: bytes) -> list[str]:
    """What the agent said, the tools it called and those that failed; nothing for all else."""
    match event_of(line):
        case {"type": "assistant", "message": {"content": content}}:
            lines = [_act(block) for block in _blocks(content)]
        case {"type": "user", "message": {"content": content}}:
            lines = [_failure(block) for block in _blocks(content)]
        case _:
            lines = []
    return list(filter(None, lines))


def outputs(line: bytes) -> list[str]:
    match b'"tool_result"' in line and event_of(line):
        case {"type": "user", "message": {"content": content}}:
            return list(filter(None, map(_output, _blocks(content))))
    return []


def _output(block: object) -> str:
    match block:
        case {"type": "tool_result", "content": content}:
            parts = (part for part in _blocks(content) if isinstance(part, dict))
            return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in parts)
    return ""


def predates(line: bytes, moment: float) -> bool:
    """Whether a line of a transcript was written before a moment. One with no time was not."""
    since = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").encode()
    return max(_TIMESTAMP.findall(line), default=since) < since


def _blocks(content: object) -> list[object]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _said(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return said(text).line
    return ""


def _act(block: object) -> str:
    match block:
        case {"type": "tool_use" | "server_tool_use", "name": str(name), **rest}:
            return call(name, rest.get("input")).line
    return _said(block)


def _failure(block: object) -> str:
    match block:
        case {"type": "tool_result", "is_error": True, **rest}:
            why = " ".join(map(_said, _blocks(rest.get("content"))))
            why = why.replace("<tool_use_error>", "").replace("</tool_use_error>", "").strip()
            return failed(why).line
    return ""
