"""Keeps a sandbox's copy of a login in step with the user's own.

A refresh token works once, so two copies of it must never both be refreshed. The folder that holds
the login cannot be shared instead, because it also holds settings and hooks. But a refresh has to
pass through the proxy. So when the sandbox connects to the login service, the warden first takes
the locks that the agent CLI takes outside, and then does one of two things.

- If the user's login has changed since it was copied, somebody else has refreshed it. The warden
  brings the copy up to date and refuses the connection. The CLI then reads its login again.
- Otherwise the connection goes through. The warden keeps the locks until the copy has changed, and
  writes the new tokens to the user's file.

Nothing but those tokens is ever written back, and a copy that was emptied logs nobody out.
"""

import json
import os
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from cruxd.system import files
from cruxd.system.sandbox.destinations import Destination
from cruxd.system.sandbox.warden.orders import Login

_LONGEST_REFRESH = 35  # seconds
_AFTERWARDS = 3  # seconds between the end of the connection and the CLI's writing of its file
_STALE = 60  # seconds after which a lock that nobody has touched was left by a crash


class SharedLogin:
    def __init__(self, orders: Login) -> None:
        self._orders = orders
        self._original, self._copy = Path(orders["original"]), Path(orders["copy"])
        # This is what both files held when they were last the same.
        self._agreed = self._section(_read(Path(orders["seed"])))
        self._mutex = threading.Lock()
        self._refresh: threading.Thread | None = None
        self._clients: list[socket.socket] = []
        self._ending = threading.Event()

    def seed(self) -> None:
        """Makes the first copy. Call it before the sandbox starts."""
        if self._bring_in():
            files.write(Path(self._orders["seed"]), self._copy.read_bytes())

    def before_connecting(self, wanted: Destination, client: socket.socket) -> None:
        """Raises OSError if the connection would refresh a login that is out of date."""
        with self._mutex:
            refreshing = self._refresh and self._refresh.is_alive()
            if wanted.host not in self._orders["hosts"]:
                if not refreshing:
                    self._bring_in()
                return
            if not refreshing:
                with ExitStack() as locks:
                    for lock in self._orders["locks"]:
                        _take(lock)
                        locks.callback(_release, lock)
                    if self._bring_in():
                        raise OSError("the login has been refreshed already")
                    self._refresh = threading.Thread(target=self._await, args=[locks.pop_all()])
                    self._clients = [client]
                    self._refresh.start()
            self._clients.append(client)

    def finish(self) -> None:
        self._ending.set()
        if self._refresh:
            self._refresh.join()

    def _await(self, locks: ExitStack) -> None:
        deadline = time.monotonic() + _LONGEST_REFRESH
        with locks:
            while time.monotonic() < deadline:
                last = self._ending.wait(0.02)
                with suppress(OSError):  # A full disk may have room by the next try.
                    if self._hand_back():
                        break
                    for lock in self._orders["locks"]:
                        os.utime(lock)
                if last:
                    break
                if all(client.fileno() < 0 for client in self._clients):
                    deadline = min(deadline, time.monotonic() + _AFTERWARDS)
            for client in self._clients:  # A connection kept for later would evade the locks.
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    def _bring_in(self) -> bool:
        """Copies the user's login if it has changed, and says whether it had."""
        login = self._section(_read(self._original.resolve()))
        if not login or login == self._agreed:
            return False
        section = self._orders["section"]
        draft = self._copy.with_name(f".{os.urandom(8).hex()}")  # The copy needs no fsync.
        files.write(draft, json.dumps({section: login} if section else login).encode())
        draft.replace(self._copy)
        self._agreed = login
        return True

    def _hand_back(self) -> bool:
        """Saves the tokens of a copy that has been refreshed, and says whether it had been."""
        copy = self._section(_read(self._copy))
        renewed = {key: copy[key] for key in self._orders["renewed"] if copy.get(key)}
        emptied = any(self._agreed.get(key) for key in {*self._orders["renewed"]} - {*renewed})
        if emptied or self._agreed | renewed == self._agreed:
            return False
        whole = _read(original := self._original.resolve())
        if (login := self._section(whole)) == self._agreed:  # The user may have logged in anew.
            login.update(renewed)
            files.publish(original, json.dumps(whole).encode())
            self._agreed = login
        return True

    def _section(self, whole: dict[str, Any]) -> dict[str, Any]:
        found = whole.get(section) if (section := self._orders["section"]) else whole
        return found if isinstance(found, dict) else {}


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError), files.open_plain(path) as file:
        if isinstance(found := json.loads(file.read(1 << 20)), dict):
            return found
    return {}


def _take(lock: str) -> None:
    while True:
        try:
            return os.mkdir(lock)
        except FileExistsError:
            with suppress(FileNotFoundError):
                if time.time() - os.stat(lock).st_mtime > _STALE:
                    os.rmdir(lock)
        time.sleep(0.02)


def _release(lock: str) -> None:
    with suppress(OSError):
        os.rmdir(lock)
