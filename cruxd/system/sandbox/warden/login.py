"""Lends a sandbox the use of a login, but not the refresh token on which that login depends.

A refresh token works once, so whoever spends it and loses the answer has logged the user out. The
sandbox's copy therefore has a stand-in in its place, and nothing is ever copied back.

When its access token runs out, the agent CLI connects to its login service. The warden renews the
user's own login outside instead, brings the copy up to date, and refuses the connection. The CLI
then reads its login again, as it would if another of its processes had been first.
"""

import fcntl
import json
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from cruxd.system import files
from cruxd.system.sandbox.destinations import Destination
from cruxd.system.sandbox.warden.orders import Login

_STAND_IN = "kept-outside-the-sandbox"
_REST_AFTER_RENEWAL, _REST_AFTER_FAILURE = 300, 2  # seconds, so that no worker can cause a flood


class SharedLogin:
    def __init__(self, orders: Login) -> None:
        self._orders = orders
        self._original, self._copy = Path(orders["original"]), Path(orders["copy"])
        self._mutex = threading.Lock()
        self._next_renewal = 0.0

    def before_connecting(self, wanted: Destination) -> None:
        """Raises OSError if the connection is to the login service, which no sandbox may reach."""
        with self._mutex:
            if wanted.host not in self._orders["hosts"]:
                self.bring_in()
                return
            folder = os.open(self._original.parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)  # The wardens of other runs take turns here.
                if not self.bring_in() and time.monotonic() >= self._next_renewal:
                    run_quietly(self._orders["renew"])
                    rest = _REST_AFTER_RENEWAL if self.bring_in() else _REST_AFTER_FAILURE
                    self._next_renewal = time.monotonic() + rest
            finally:
                os.close(folder)
        raise OSError("the login is renewed outside the sandbox, so try again")

    def finish(self) -> None:
        """Waits for a renewal that is under way, because one that is cut short is lost."""
        self._mutex.acquire()

    def bring_in(self) -> bool:
        """Updates the copy from the user's login, and says whether the two had differed."""
        login = _read(self._original.resolve())
        if section := self._orders["section"]:
            login = {section: login[section]} if section in login else {}
        for *above, key in self._orders["withheld"]:
            table = login
            for name in above:
                table = table[name] if isinstance(table.get(name), dict) else {}
            if table.get(key):
                table[key] = _STAND_IN
        if not login or login == _read(self._copy):
            return False
        draft = self._copy.with_name(f".{os.urandom(8).hex()}")  # The copy needs no fsync.
        files.write(draft, json.dumps(login).encode())
        draft.replace(self._copy)
        return True


def run_quietly(argv: list[str]) -> None:
    """Runs a command in a session of its own, where no signal for the run reaches it."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    child = os.posix_spawn(
        argv[0], argv, os.environ, file_actions=quiet, setsigmask=(), setsid=True
    )
    os.waitpid(child, 0)


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError), files.open_plain(path) as file:
        if isinstance(found := json.loads(file.read(1 << 20)), dict):
            return found
    return {}
