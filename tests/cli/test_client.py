"""The command line's own few lines of HTTP, and what its commonest commands leave unimported."""

import socket
import threading

import pytest

from cruxd.cli.common import api
from cruxd.protocol.runs.routes import PS
from cruxd.system import paths
from cruxd.system.errors import Unreachable


def imported_by(world, *args):
    said = world.crux(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return {line.rpartition("|")[2].strip() for line in said.splitlines()}


def test_everyday_commands_import_nothing_slow_that_they_can_do_without(world):
    world.wait(world.spawn("report()"))
    slow = {"http.client", "pydantic", "asyncio", "rich", "tempfile"}
    assert imported_by(world, "spawn", "--new", "Go.") & {"click", *slow} == {"click"}
    assert imported_by(world, "ps") & {"json", "click", *slow} == {"json"}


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
