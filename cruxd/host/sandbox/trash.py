"""Deletes a sandbox's temporary files, which may be millions, without holding up an outcome."""

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from cruxd.system import children

_PATIENCE = 1  # seconds, which is enough for a usual run, and to make some room on a full disk
_DELETE = 'rm -rf -- "$@" || { chmod -R u+rwX -- "$@"; rm -rf -- "$@"; }'


def discard(state: Path, folders: Iterable[Path]) -> None:
    """Moves the folders away at once. Their deletion may go on after this process has gone."""
    _take_up(state)
    moved = []
    for folder in list(folders):
        with suppress(FileNotFoundError):
            # They go straight into the state folder, as a full disk has no room for a new one.
            moved.append(folder.rename(state / f"trash-{os.urandom(6).hex()}"))
    _delete(moved, _PATIENCE)


@cache
def _take_up(state: Path) -> None:
    """Starts again, once in each process, the deletions that a kill or a reboot cut short."""
    _delete(list(state.glob("trash-*")), 0)


def _delete(folders: Sequence[Path], patience: float) -> None:
    if not folders:
        return
    argv = ["/bin/sh", "-c", _DELETE, "sh", *map(str, folders)]
    command = children.Command(argv, "/", {"PATH": os.environ.get("PATH", os.defpath)})
    with open(os.devnull, "wb") as nowhere:
        child = children.start(command, stdout=nowhere, stderr=nowhere)
    (reaper := threading.Thread(target=child.wait, daemon=True)).start()
    reaper.join(patience)
