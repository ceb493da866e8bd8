"""Keeps a program that a sandbox could have written from being run outside it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from cruxd.system.sandbox.mounts import within


def is_planted(path: str, writable: Sequence[Path]) -> bool:
    forms = (path, os.path.normpath(path), os.path.realpath(path))
    return any(within(form, writable) for form in forms)


def safe_search_path(env: Mapping[str, str], writable: Sequence[Path]) -> str:
    folders = filter(os.path.isabs, env.get("PATH", os.defpath).split(":"))
    return ":".join(folder for folder in folders if not is_planted(folder, writable))
