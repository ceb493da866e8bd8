"""The daemon calls a dead man's switch for as long as it lives."""

import anyio
from structlog.testing import capture_logs

from cruxd import heartbeat
from cruxd.config import Config, Push
from tests.support.receiver import Receiver
from tests.support.world import until


def test_a_daemon_calls_it_at_once(world):
    with Receiver() as receiver:
        world.configure(push={"heartbeat": f"http://127.0.0.1:{receiver.server_port}/alive"})
        world.crux("ps")
        until(lambda: "alive" in receiver.tried)
    assert "each minute" in world.crux("doctor", status=None).stdout


async def test_it_goes_on_after_failures_until_the_database_is_ruined(monkeypatch):
    monkeypatch.setattr(heartbeat, "INTERVAL", 0.01)
    with Receiver() as receiver, capture_logs() as logged:
        receiver.refuses = lambda path, push: True
        config = Config(push=Push(heartbeat=f"http://127.0.0.1:{receiver.server_port}/SECRET"))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(
                heartbeat.keep_beating, lambda: config, lambda: len(receiver.tried) >= 3
            )
            await anyio.to_thread.run_sync(until, lambda: len(logged) >= 5)
            tasks.cancel_scope.cancel()
    assert logged[0]["cause"] == "HTTP 500" and "SECRET" not in str(logged)
    assert len(receiver.tried) == 3 and "database" in logged[-1]["cause"]
