"""The loop in which commands wait for the server."""

import pytest

from cruxd.cli.common import api, waiting
from cruxd.protocol.runs.routes import AWAIT
from cruxd.system.errors import Unreachable

DOWN = Unreachable("It is down.")


@pytest.fixture
def script(monkeypatch):
    """What the server does at each request."""
    steps = []

    def ask(route, **fields):
        if (step := steps.pop(0)) is DOWN:
            raise step
        return step

    monkeypatch.setattr(api, "ask", ask)
    monkeypatch.setattr(waiting.time, "sleep", lambda seconds: None)
    return steps


def test_a_wait_outlasts_a_restart_and_says_so_once(script, capsys):
    script += [None, DOWN, DOWN, None, "ended"]
    assert waiting.until(AWAIT, bool, "waiting") == "ended"
    assert capsys.readouterr().err == "It is down. Still trying.\n"


def test_a_wait_gives_up_on_a_server_that_it_never_reached(script):
    script += [DOWN, "ended"]
    with pytest.raises(Unreachable):
        waiting.until(AWAIT, bool, "waiting")
