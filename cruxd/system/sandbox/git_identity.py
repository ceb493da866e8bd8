"""The part of the user's git configuration that a sandbox gets: who they are, and their habits.

The rest may hold tokens, as `url.*.insteadOf` and `http.extraHeader` do, or may need keys, as
signing does.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cruxd.system import children

_KEPT = (
    r"^((user|author|committer)\.(name|email)|init\.defaultbranch|merge\.conflictstyle"
    r"|core\.(autocrlf|eol|safecrlf|whitespace)|pull\.(rebase|ff)|filter\.lfs\.[a-z]+)$"
)


def configuration(checkout: Path, env: Mapping[str, str]) -> str:
    """The text of a configuration file, with the values that hold in this checkout."""
    # It starts in /, because a relative folder on PATH must not find a git that a worker wrote.
    argv = ["git", "-C", str(checkout), "config", "--null", "--get-regexp", _KEPT]
    ask = children.Command(argv, "/", env)
    said = b""
    with suppress(OSError):  # A machine with no git has no identity either.
        said = children.run(ask, timeout=10).stdout
    # Any identity of the user's overrides this one. With none at all, a worker could not commit.
    lines = ["[user]", "name = cruxd", "email = cruxd@localhost"]
    lines += ["[include]", "path = /etc/gitconfig"]
    for entry in os.fsdecode(said).split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        section, *middle, name = key.split(".")
        quoted = re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", r"\n")
        header = " ".join([section, *(f'"{part}"' for part in middle)])
        lines += [f"[{header}]", f'{name} = "{quoted}"']
    return "\n".join([*lines, ""])
