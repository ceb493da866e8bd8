"""Changes values in a TOML file that a person wrote, and keeps their comments and layout."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cruxd.system import files
from cruxd.system.errors import Refusal
from cruxd.system.toml import read_toml


def update_toml(path: Path, changes: Mapping[str, Any]) -> None:
    """Merges tables, and appends to lists. None removes a key."""
    path = path.resolve()  # it is often a link into a repo of dotfiles
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    wanted = read_toml(path)
    _merge(wanted, changes)
    before = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    with suppress(TOMLKitError, ValueError):
        document = tomlkit.parse(before)
        _merge(document, changes)
        after = document.as_string()
        # Among dotted keys, tomlkit can put a new table where it captures the lines below.
        if tomllib.loads(after) == wanted:
            return files.publish(path, after.encode()) if after != before else None
    lines = tomlkit.dumps(_merge({}, changes))
    raise Refusal(f"{path} is laid out in a way that cruxd cannot edit. Add this to it:\n{lines}")


def _merge(table: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, dict) and key in table:
            _merge(table[key], value)
        elif isinstance(value, dict):
            table[key] = _merge({}, value)
        elif isinstance(value, list) and key in table:
            table[key].extend([entry for entry in value if entry not in table[key]])
        elif table.get(key) != value:
            table[key] = value
    return table
