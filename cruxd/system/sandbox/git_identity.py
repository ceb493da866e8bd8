"""The part of the user's git configuration that a sandbox gets: who they are, and their habits.

The rest may hold tokens, as `url.*.insteadOf` and `http.extraHeader` do, or may need keys, as
signing does.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from cruxd.system import children, git_config

_KEPT = (
    r"^((user|author|committer)\.(name|email)|init\.defaultbranch|merge\.conflictstyle"
    r"|core\.(autocrlf|eol|safecrlf|whitespace)|pull\.(rebase|ff)|filter\.lfs\.[a-z]+)$"
)
# Any identity of the user's overrides this one. With none at all, a worker could not commit.
_FALLBACK = (("user.name", "cruxd"), ("user.email", "cruxd@localhost"))


def configuration(checkout: Path, env: Mapping[str, str]) -> str:
    """The text of a configuration file, with the values that hold in this checkout."""
    # It starts in /, because a relative folder on PATH must not find a git that a worker wrote.
    argv = ["git", "-C", str(checkout), "config", "--null", "--get-regexp", _KEPT]
    kept = git_config.parse(children.output_of(children.Command(argv, "/", env), timeout=10))
    return os.fsdecode(git_config.as_file([*_FALLBACK, ("include.path", "/etc/gitconfig"), *kept]))
