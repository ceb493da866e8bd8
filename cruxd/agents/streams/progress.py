"""Words the steps of a run in the same way, whichever CLI took them."""

from typing import NamedTuple

from cruxd.system.text import one_line

# The input that says most about a call, best first.
_TELLING = (
    *("command", "file_path", "filePath", "notebook_path", "pattern", "path"),
    *("url", "query", "description"),
)
_WIDTH = 200


class Step(NamedTuple):
    line: str = ""  # what `logs` shows
    output: str = ""  # what a tool printed, which only `logs --full` shows


def subject(tool_input: object) -> str:
    """What a tool is called with, on one line: its command, its file, or its first text."""
    if not isinstance(tool_input, dict):
        return ""
    values = (*map(tool_input.get, _TELLING), *tool_input.values())
    return next((one_line(value) for value in values if value and isinstance(value, str)), "")


def said(text: object) -> Step:
    return Step(one_line(text, _WIDTH) if isinstance(text, str) else "")


def call(tool: object, tool_input: object) -> Step:
    name, what = one_line(str(tool), 60), subject(tool_input)
    return Step(f"{name}({what})" if what else name)


def failed(why: object) -> Step:
    return Step(one_line(f"failed: {why}", _WIDTH) if why else "failed")
