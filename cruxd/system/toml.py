"""Reads a TOML file that a person wrote, and names the place if it is broken."""

import tomllib
from pathlib import Path
from typing import Any

from cruxd.system.errors import Refusal
from cruxd.system.files import read_text


def read_toml(path: Path) -> dict[str, Any]:
    """A missing file is an empty one."""
    if not path.exists():
        return {}
    try:
        return tomllib.loads(read_text(path, 1 << 20))
    except ValueError as error:
        raise Refusal(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise Refusal(f"{path} is nested too deeply to be read.") from None
