"""Deletes folders that other programs have filled."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def delete(folder: Path) -> None:
    """Deletes as much of a tree as it may, read-only folders included, as build tools leave."""
    with suppress(RecursionError):  # Python gives up on a tree that is a thousand folders deep.
        shutil.rmtree(folder, ignore_errors=True)
        if folder.is_dir() and not folder.is_symlink():
            for parent, names, _ in os.walk(folder):
                for below in (Path(parent), *(Path(parent, name) for name in names)):
                    with suppress(OSError):
                        if not below.is_symlink():
                            below.chmod(0o700)
            shutil.rmtree(folder, ignore_errors=True)
