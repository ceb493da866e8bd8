import json
from pathlib import Path

import pytest

from cruxd.agents.claude.progress import describe

CAPTURES = Path(__file__).parent.parent / "captures"


def line(kind, content):
    return json.dumps({"parentUuid": None, "message": {"content": content}, "type": kind}).encode()


def test_a_real_stream_reads_as_words_and_calls():
    stream = (CAPTURES / "bg-task-short-stream" / "stdout").read_bytes().split(b"\n")
    assert [text for event in stream for text in describe(event)] == [
        "Running a command.",
        "Bash(sleep 8; echo ok)",
        "**Fixed** the flaky test. PR: https://example.com/acme/repo/pull/29",
        "The background task finished.",
    ]


def test_each_block_of_a_message_gets_its_line():
    blocks = [
        {"type": "thinking", "thinking": "private"},
        {"type": "tool_use", "name": "Write", "input": {"content": "x", "file_path": "a.py"}},
        {"type": "tool_use", "name": "mcp__db__ask", "input": {"limit": 1, "sql": "select 1"}},
        {"type": "tool_use", "name": "TodoWrite", "input": []},
    ]
    expected = ["Write(a.py)", "mcp__db__ask(select 1)", "TodoWrite"]
    assert describe(line("assistant", blocks)) == expected


@pytest.mark.parametrize(
    "why", ["<tool_use_error>No\nfile</tool_use_error>", [{"type": "text", "text": "No file"}]]
)
def test_a_failed_tool_says_why(why):
    block = {"type": "tool_result", "is_error": True, "content": why}
    assert describe(line("user", [block])) == ["failed: No file"]


def test_lines_are_short_and_safe_for_a_terminal():
    (text,) = describe(line("assistant", "\x1b[2Ja\nb\0\ud800" + "x" * 5000))
    assert text.startswith("a b\ufffdx") and len(text) <= 200


@pytest.mark.parametrize(
    "other",
    [
        b"",
        b"\xff banner",
        b"[" * 100_000,
        b'{"type":"assistant","message":null}',
        line("assistant", "Cut short")[:-5],
        line("assistant", [None, 1, {"type": "text", "text": 2}, {"type": "tool_use"}]),
        line("user", "The brief."),
        line("user", [{"type": "tool_result", "content": "fine"}]),
    ],
    ids=lambda other: repr(other[-20:]),
)
def test_anything_else_says_nothing(other):
    assert describe(other) == []
