"""A host and a server with a bad network between them."""

import json
import shutil

import pytest

from tests.support.crashes import (
    all_gone,
    dying_at_the_fork,
    ended,
    foreground,
    kill_daemon,
    launched,
    offer_project,
    queue,
    tampered,
)
from tests.support.proxy import Proxy
from tests.support.world import until


@pytest.fixture
def server(make_world):
    server = make_world("server")
    said = server.start("server", "--listen", "0").stderr
    address = next(json.loads(line) for line in said if "listening" in line)["address"]
    assert any("server_ready" in line for line in said)
    server.port = int(address.rpartition(":")[2])
    return server


@pytest.fixture
def line(server, world):
    """The way from `world`, which is the host, to the server."""
    line = Proxy(server.port)
    token = server.api("POST", "/api/accounts/default/tokens")["token"]
    world.env |= {"CRUX_API_URL": line.url, "CRUX_API_TOKEN": token}
    offer_project(world)
    yield line
    line.close()


@pytest.fixture
def host(world, line):
    world.crux("daemon", "--restart")
    return world


def saved(run):
    until((run["folder"] / "outcome.json").exists)
    return json.loads((run["folder"] / "outcome.json").read_text())


def test_an_outcome_arrives_once_through_any_fault_of_the_server(server, line, host):
    for fault in ("down", "slow", "502", "no reply"):
        run = launched(host, f"until({fault!r}); report()", server=server)
        line.spoiled = 0
        line.fail(fault, only=f"{run['run']}/outcome".encode())
        (host.home / fault).touch()
        until(lambda fault=fault: line.spoiled >= (1 if fault == "slow" else 3))
        heard = server.api("GET", f"/api/items/{run['item']}/outcome")["ending"]
        assert heard == ("reported" if fault == "no reply" else None)
        assert saved(run)["ending"] == "reported"
        line.mend()
        until((host.state / "runs/delivered" / run["run"]).exists)
        assert ended(server, run) == ("reported", None, 0)


def test_an_outcome_that_is_refused_holds_up_no_other_and_is_kept(server, line, host):
    run = launched(host, "until('go'); report()", server=server)
    line.fail("down")
    (host.home / "go").touch()
    saved(run)
    kill_daemon(host)
    unknown = shutil.copytree(run["folder"], run["folder"].with_name("0" * 12))
    line.mend()
    host.crux("daemon", "--restart")
    until(lambda: (host.state / "daemon.log").read_text().count("knows no run") >= 2)
    assert ended(server, run)[0] == ended(server, queue(server, "report()"))[0] == "reported"
    assert saved({"folder": unknown})["report"] == "All done."


def test_supervise_exits_5_without_the_server_and_the_outcome_still_arrives(server, line, host):
    supervisor, run = foreground(host, "until('go'); report('The words.')")
    line.fail("down")
    (host.home / "go").touch()
    out, err = supervisor.communicate(timeout=60)
    assert (supervisor.returncode, json.loads(out)["report"]) == (5, "The words.")
    assert "will be delivered" in err
    line.mend()
    assert ended(server, run) == ("reported", None, 0)


def test_adopting_and_cancelling_need_no_server(server, line, host):
    line.fail("slow", only=b"/work")  # so that the daemon cannot hear of the run from the server
    kill_daemon(host)
    supervisor, run = foreground(host, "hang()")
    line.fail("down")
    supervisor.kill()
    until(lambda: "run_adopted" in (host.state / "daemon.log").read_text())
    assert "once its host and the server meet" in host.crux("cancel", 1, "--note", "x").stdout
    assert not host.processes(run["run"]) and saved(run)["ending"] == "cancelled"
    line.mend()
    assert ended(server, run) == ("cancelled", None, 143)


def test_a_run_cancelled_before_its_launch_is_not_given_back_to_the_queue(server, line, world):
    run = queue(server, "mark('started')")
    assert tampered(world, dying_at_the_fork("before"), "daemon").wait(60) == -9
    line.fail("down")
    world.start("cancel", run["item"], "--note", "x")
    assert saved({"folder": world.state / "runs/open" / run["run"]})["ending"] == "cancelled"
    line.mend()
    assert ended(server, run) == ("cancelled", None, None)
    assert not (world.home / "started").exists()


def test_a_host_that_returns_stops_an_abandoned_run_and_adds_a_late_report(server, line, host):
    hanging = launched(host, "hang()", server=server)
    finished = launched(host, "until('go'); report('Late words.')", server=server)
    line.fail("down")
    (host.home / "go").touch()
    saved(finished)
    for run in (hanging, finished):
        server.crux("cancel", run["item"], "--abandon", "--note", "the host is gone")
    assert hanging["worker"].is_running()
    line.mend()
    all_gone(host, hanging)
    until(lambda: not any((host.state / "runs/open").iterdir()))
    for run, late in ((hanging, 0), (finished, 1)):
        assert ended(server, run)[0] == "cancelled"
        posts = server.api("GET", f"/api/items/{run['item']}")["activities"]
        assert ["Late words." in p["text"] for p in posts if p["type"] == "note"] == [True] * late
