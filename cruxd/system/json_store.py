"""A JSON object in a file that any program may change: `flock` beside it, then rename over it."""

import errno
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cruxd.system.files import locked, publish

_LIMIT = 4 << 20


class JsonStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.fault: str | None = None  # why it was corrupt when last read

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
        with locked(self.path.with_name(self.path.name + ".flock"), patience=4):
            before = self._parse()
            entries = dict(before or {})
            yield entries
            if entries != (before or {}):
                data = json.dumps(entries).encode() + b"\n"
                if (
                    len(data) > _LIMIT
                ):  # The next reader would take it for corrupt, and lose it all.
                    raise OSError(errno.EFBIG, "it would be over the limit of 4 MB", str(self.path))
                if before is None:
                    self.path.rename(f"{self.path}.corrupt-{time.time_ns()}")
                publish(self.path, data)

    def _parse(self) -> dict[str, Any] | None:
        """None if the store is corrupt."""
        self.fault = None
        try:
            with self.path.open("rb") as file:
                data = file.read(_LIMIT + 1)
            if len(data) > _LIMIT:
                raise ValueError("it is over the limit of 4 MB")
            if isinstance(entries := json.loads(data if data.strip() else b"{}"), dict):
                return entries
            self.fault = "it is not one JSON object"
        except FileNotFoundError:
            return {}
        except (ValueError, RecursionError) as error:
            self.fault = str(error)
        return None
