"""The kinds of run, and the ways that one ends. The command line imports these without pydantic."""

from typing import Literal

Ending = Literal["reported", "died", "unreadable", "cancelled"]
Cause = Literal[
    "silent", "error", "empty", "exit", "timeout", "launch", "lost", "auth", "quota", "limit", "oom"
]
Kind = Literal["worker", "lead", "crew", "review"]
SenderKind = Literal["human", "agent", "cruxd", "forge"]  # Whom a message is really from.
CLIS = ("claude", "codex", "opencode", "gemini", "copilot")  # those of agents/registry.py

NO_REASON = "no reason was given"  # the note of a cancel that came without one
