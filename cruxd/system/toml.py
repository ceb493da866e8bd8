"""Reads a TOML file that a person wrote, and names the place if it is broken."""

import re
import tomllib
from pathlib import Path
from typing import Any

from cruxd.system.errors import Refusal
from cruxd.system.files import read_text

# tomllib's time and memory grow with the square of a dotted key's parts: 60 KB take gigabytes.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){24}""")


def read_toml(path: Path) -> dict[str, Any]:
    """A missing file is an empty one."""
    if not path.exists():
        return {}
    text = read_text(path, 1 << 20)
    try:
        if not _DEEP_KEY.search(text):
            return tomllib.loads(text)
    except ValueError as error:
        raise Refusal(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        pass
    raise Refusal(f"{path} is nested too deeply to be read.")
