"""Finds out whether git could sign a commit with nobody at the keyboard."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

Try = Callable[[list[str], Mapping[str, str], Path], tuple[bool, str]]


def is_on(attempt: Try, env: Mapping[str, str], folder: Path) -> bool:
    return attempt(["git", "config", "--type=bool", "commit.gpgsign"], env, folder)[1] == "true\n"


def failure(attempt: Try, env: Mapping[str, str], folder: Path) -> str | None:
    """Signs an empty commit under the folder's settings, and writes nothing in its repo."""
    with tempfile.TemporaryDirectory() as scratch:
        if attempt(["git", "rev-parse", "--git-dir"], env, folder)[0]:
            env = {**env, "GIT_OBJECT_DIRECTORY": scratch}
        else:
            attempt(["git", "init", "--quiet"], env, folder := Path(scratch))
        tree = attempt(["git", "mktree"], env, folder)[1].strip()
        signed, said = attempt(["git", "commit-tree", "-S", "-m", "A trial", tree], env, folder)
    return None if signed else said
