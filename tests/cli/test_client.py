"""The command line's own few lines of HTTP, with which it asks the daemon."""

import socket
import threading

import pytest

from cruxd.cli.common import api
from cruxd.protocol.runs.routes import PS
from cruxd.system import paths
from cruxd.system.errors import Unreachable

WHOLE = b"HTTP/1.0 200 OK\r\nCrux-Version: 0\r\nContent-Length: 8\r\n\r\n[1, 234]"


def test_a_reply_that_is_cut_off_anywhere_is_no_answer(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("CRUX_SOCKET", raising=False)
    paths.writable_state_dir()
    request = api._Request("GET", "/api/runs", {}, None, 30)
    with socket.create_server(
        paths.socket_address(paths.state_dir()), family=socket.AF_UNIX
    ) as listener:

        def daemon():
            for length in range(len(WHOLE) + 1):
                with listener.accept()[0] as client:
                    client.recv(1000)
                    client.sendall(WHOLE[:length])

        threading.Thread(target=daemon, daemon=True).start()
        for _ in WHOLE:
            with pytest.raises(Unreachable, match="hung up"):
                api._once(None, PS, request)
        assert api._once(None, PS, request) == [1, 234]
