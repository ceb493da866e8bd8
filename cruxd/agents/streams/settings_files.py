"""Reads a CLI's own settings, to learn what it will need inside the sandbox."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

Table = dict[str, object]

# This keeps the strings, and drops the comments and the trailing commas that these CLIs allow.
_NOT_JSON = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,(?=\s*[}\]])')
_GIVEN = ("env", "environment", "url", "httpUrl")


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME", "/"))


def text_of(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8-sig", errors="replace")
    return ""


def copies(folder: Path, *names: str) -> dict[str, str]:
    """The text of each of these files that exists."""
    return {name: text for name in names if (text := text_of(folder / name))}


def from_json(text: str) -> Table:
    with suppress(ValueError):
        return table(json.loads(_TRAILING_COMMA.sub(r"\1", _NOT_JSON.sub(r"\1", text))))
    return {}


def table(value: object, *keys: str) -> Table:
    """The table under these keys, or an empty one if there is none."""
    found = value if isinstance(value, dict) else {}
    return table(found.get(keys[0]), *keys[1:]) if keys else found


def plain_servers(settings: Table, key: str) -> Table:
    """The settings, without the MCP servers that may hold a secret for a worker to read."""
    servers = table(settings, key)
    plain = {name: s for name, s in servers.items() if not any(map(table(s).get, _GIVEN))}
    return settings | {key: plain} if servers else settings


def programs(settings: Table, key: str) -> list[str]:
    """The words of the MCP servers' commands."""
    parts = (
        table(s).get(part) for s in table(settings, key).values() for part in ("command", "args")
    )
    return [str(w) for part in parts if part for w in (part if isinstance(part, list) else [part])]
