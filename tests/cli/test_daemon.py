"""The daemon's own life, and the server alone with hosts on other machines."""

import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

import cruxd
from cruxd.system import identity
from tests.support.world import until


def events(world, name):
    lines = (world.state / "daemon.log").read_text().splitlines()
    return [line for line in lines if json.loads(line)["event"] == name]


def test_many_commands_at_once_start_one_daemon_however_long_the_path(make_world):
    world = make_world("long" * 30)
    commands = [world.start("push", f"Task {n}.", "--json") for n in range(6)]
    assert sorted(json.loads(c.communicate()[0])["id"] for c in commands) == [1, 2, 3, 4, 5, 6]
    assert [process.pid for process in world.processes()] == [world.daemon().pid]
    assert (world.state / "crux.sock").stat().st_mode & 0o777 == 0o600
    assert world.wait(world.spawn("assert not crux('show', item).returncode", "report()"))["report"]
    for second in ("daemon", "server"):
        assert f"(pid {world.daemon().pid})" in world.refused(second)
    assert len(events(world, "daemon_ready")) == 1


def test_workers_go_on_through_a_restart_and_a_stop(world):
    item = world.spawn("until('go'); report()")
    world.running(item)
    first = world.daemon()
    world.crux("daemon", "--restart")
    assert not first.alive() and world.daemon()
    world.crux("daemon", "--stop")
    assert "No daemon" in world.crux("daemon", "--stop").stderr
    (world.home / "go").touch()
    assert world.wait(item)["ending"] == "reported"


def test_a_broken_configuration_is_named_and_costs_no_running_daemon(world):
    world.crux("ps")
    daemon = world.daemon()
    world.configure(limits={"max_worker": 1})
    assert "limits.max_workers" in world.refused("daemon", "--restart")
    assert daemon.alive()
    world.crux("daemon", "--stop")
    assert "limits.max_workers" in world.refused("ps")


def test_an_on_demand_daemon_exits_only_when_nothing_waits(world):
    world.crux("pause")
    item = world.spawn()
    assert "--idle-exit" in psutil.Process(world.daemon().pid).cmdline()
    world.crux("daemon", "--stop")
    daemon = world.start("daemon", "--idle-exit", "0.1s")
    assert any("daemon_ready" in line for line in daemon.stderr)
    with pytest.raises(subprocess.TimeoutExpired):
        daemon.wait(0.5)
    world.crux("cancel", item, "--note", "no need")
    assert daemon.wait() == 0 and "daemon_idle" in daemon.stderr.read()


def test_a_daemon_of_another_version_is_named_with_the_fix_which_works(world):
    older = world.home / "older"
    older.mkdir()
    (older / "sitecustomize.py").write_text("import cruxd; cruxd.__version__ = '0.0.0'")
    world.crux("ps", env={"PYTHONPATH": str(older)})
    said = world.refused("ps")
    assert all(part in said for part in ("0.0.0", cruxd.__version__, "daemon --restart"))
    world.crux("daemon", "--restart")
    assert world.json("ps") == []


def test_a_url_that_is_no_cruxd_server_is_called_that(world):
    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}"
        assert f"{url} is not a cruxd server" in world.refused("ps", env={"CRUX_API_URL": url})
    assert not world.daemon()


@pytest.fixture
def witness(make_world):
    witness = make_world("witness")
    witness.env["CRUX_WORKER_SILENCE_MINUTES"] = "20"
    server = witness.start("server", "--listen", "0")
    listening = next(json.loads(line) for line in server.stderr if "listening" in line)
    assert listening["address"].startswith("127.0.0.1:")
    assert any("server_ready" in line for line in server.stderr)
    witness.url = f"http://{listening['address']}"
    return witness


def test_hosts_and_clients_on_other_machines_share_one_server(witness, world, make_world):
    phone, token = make_world("phone"), witness.json("account", "add", "team")
    for machine in (world, phone):
        machine.env |= {"CRUX_API_URL": witness.url, "CRUX_API_TOKEN": token["token"]}
    world.crux("daemon", "--restart")
    item = world.spawn(
        "assert 'CRUX_API_TOKEN' not in os.environ",
        "assert not crux('activity', 'Halfway.').returncode",
        "print('thinking', file=sys.stderr); mark('halfway'); hang()",
    )
    world.marked("halfway")
    assert phone.crux("logs", item).stdout == "stderr: thinking\n"
    assert phone.json("reconcile", "--dry-run") == []
    assert phone.json("account", "settings", "--reap") == {
        "worker_silence": {"minutes": 20, "reap": True, "notify": False}
    }
    phone.crux("cancel", item, "--note", "from afar")
    assert phone.wait(item)["ending"] == "cancelled"
    assert not phone.daemon() and not (world.state / "crux.db").exists()
    assert witness.json("list") == []

    assert "does not allow" in phone.refused("account", "token")
    assert witness.json("account", "list")[1]["tokens"] == [token["token_id"]]
    witness.crux("account", "revoke", "team", "--token", token["token_id"])
    assert "revoked" in phone.refused("supervise", "--new", "Hello.") and not phone.daemon()
    world.env["CRUX_API_TOKEN"] = witness.json("account", "token", "team")["token"]
    assert "refuses the daemon's token" in world.crux("doctor", status=2).stdout


def test_a_daemon_and_a_shell_that_differ_on_the_server_are_refused(witness, world):
    remote = {
        "CRUX_API_URL": witness.url,
        "CRUX_API_TOKEN": witness.json("account", "token")["token"],
    }
    world.running(item := world.spawn("hang()"))
    assert "uses its own server" in world.refused("supervise", "--new", "Hello.", env=remote)
    assert "no thread" in world.refused("cancel", item, "--note", "the server's", env=remote)
    assert world.json("cancel", item, "--note", "this one")["cancel"]["note"] == "this one"
    world.crux("daemon", "--restart", env=remote)
    assert f"uses {witness.url}" in world.refused("ps")
    assert world.json("supervise", "--new", "Hello.", env=remote)["ending"] == "reported"

    assert "`cruxd server`" in witness.refused("daemon", "--restart")
    server = identity.holder(witness.state, "server")
    server.send(signal.SIGTERM)
    until(lambda: not server.alive())
    assert witness.children[0].wait() == 0


def test_a_kill_that_the_scope_counted_as_out_of_memory_is_named(world):
    """The kernel's part is played: the keeper copies this file from the scope's memory.events."""
    events = "home / '.local/state/crux/runs/open' / os.environ['CRUX_RUN'] / 'memory'"
    item = world.spawn(f"({events}).write_text('oom 1\\noom_kill 1\\n')", "os.kill(os.getpid(), 9)")
    outcome = world.wait(item)
    assert outcome["cause"] == "oom" and "memory_max" in outcome["note"]
