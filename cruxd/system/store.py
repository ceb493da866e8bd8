"""A JSON object in a file that any program may change: `flock` beside it, then rename over it."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cruxd.system.files import locked, publish


class JsonStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, Any]:
        """Needs no lock, since writers rename. A store that cannot be read counts as empty."""
        try:
            return self._parse() or {}
        except OSError:
            return {}

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        """Holds the lock for the block, then saves the entries if the block changed them."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self.path.with_name(self.path.name + ".flock")):
            before = self._parse()
            entries = dict(before or {})
            yield entries
            if entries != (before or {}):
                if before is None:
                    self.path.rename(f"{self.path}.corrupt-{time.time_ns()}")
                publish(self.path, json.dumps(entries, indent=1).encode() + b"\n")

    def _parse(self) -> dict[str, Any] | None:
        """None if the store is corrupt."""
        try:
            entries = json.loads(self.path.read_bytes().strip(b" \n") or b"{}")
        except FileNotFoundError:
            return {}
        except (ValueError, RecursionError):
            return None
        return entries if isinstance(entries, dict) else None
