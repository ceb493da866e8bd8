"""The socket through which a sandbox reaches cruxd. It admits the run's own token, and no other.

The server takes a request on its private socket that has no token to be its owner's, so that socket
is never shown to a sandbox.
"""

import json
import os
import socket
import time
from _operator import _compare_digest as same_secret  # `hmac` would load OpenSSL.

from cruxd import __version__
from cruxd.system.sandbox.warden import messages
from cruxd.system.sandbox.warden.login import run_quietly
from cruxd.system.sandbox.warden.orders import Door
from cruxd.system.sandbox.warden.proxy import connect_to_url

_GRACE = 7  # seconds past the deadline, by which a live supervisor has stopped the run
_REVIVE_AGAIN = 60
_NO_RUN = "This session is not a run, so it cannot reach cruxd. Run the command outside it."
_JSON = {"Content-Type": "application/json", "Crux-Version": __version__}


def serve(door: Door, client: socket.socket) -> None:
    request = messages.read_head(client)
    if not (token := os.environ.get("CRUX_RUN_TOKEN")):  # A takeover has none.
        return _refuse(client, "403 Forbidden", _NO_RUN, "forbidden")
    bearer = f"Bearer {token}"
    given = "\n".join(request.values("authorization"))
    if not (same_secret(given.encode(), bearer.encode()) and request.first[1].startswith("/")):
        needed = "A sandbox needs its run's token."
        return _refuse(client, "401 Unauthorized", needed, "unauthenticated")
    url = os.environ.get("CRUX_API_URL", "").strip().rstrip("/")
    host, slash, prefix = url.partition("://")[2].partition("/")
    try:
        server = connect_to_url(url) if url else _connect_to_daemon(door)
    except OSError as error:
        failure = f"it cannot be reached: {error}."
        return _refuse(client, "503 Service Unavailable", failure, "unavailable")
    with server:
        own = {"Host": host or "cruxd", "Authorization": bearer}
        messages.pass_on(request, slash + prefix + request.first[1], own, client, server)


def _refuse(client: socket.socket, status: str, error: str, code: str) -> None:
    messages.answer(client, status, json.dumps({"error": error, "code": code}), _JSON)


def see_to_deadline(door: Door) -> None:
    """Only a daemon stops a run, so at the deadline this starts one, and again while none stays."""
    time.sleep(door["timeout"] + _GRACE)
    while True:
        run_quietly(door["revive"])
        time.sleep(_REVIVE_AGAIN)


def _connect_to_daemon(door: Door) -> socket.socket:
    """Starts the daemon if it is down, as `crux` does outside a sandbox."""
    try:
        return _connect(door["server"])
    except OSError:
        run_quietly(door["revive"])
        return _connect(door["server"])


def _connect(path: str) -> socket.socket:
    """The path goes by way of its folder's descriptor, as an address holds only 108 bytes."""
    folder, made = os.open(os.path.dirname(path), os.O_PATH), socket.socket(socket.AF_UNIX)
    try:
        address = f"/proc/self/fd/{folder}/{os.path.basename(path)}"
        made.connect(address)
    except OSError:
        made.close()
        raise
    finally:
        os.close(folder)
    return made
