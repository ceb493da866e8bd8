"""Real servers, hosts and commands, each on a machine of its own."""

import socket
import subprocess

from benchmarks import load
from tests.support.postgres import free_port
from tests.support.world import script, until


def test_work_is_started_watched_stopped_and_drained_from_another_machine(make_world, url):
    ports = free_port(), free_port()
    for port in ports:
        server = make_world(f"server{port}")
        server.start("server", "--listen", port, "--database", url)
        until((server.state / "crux.sock").exists)
    token = server.json("account", "token")["token"]
    one, two, desk = map(make_world, ("one", "two", "desk"))
    for machine, port in zip((one, two, desk), (*ports, ports[1]), strict=True):
        machine.env |= {"CRUX_API_URL": f"http://127.0.0.1:{port}", "CRUX_API_TOKEN": token}
    for host in (one, two):
        host.configure(host={"name": host.home.name}, projects={"web": {"repo": host.cwd}})
        host.start("daemon", stderr=subprocess.DEVNULL)
    until(lambda: len(desk.json("hosts")) == 2)

    assert desk.crux("hosts", "drain", "two").stdout == "two is drained. Open runs: 0.\n"
    assert desk.crux("unpause").stdout.startswith("Runs may start on one.\ntwo stays drained")
    assert "Stop its daemon first" in desk.refused("hosts", "forget", "two")
    assert "one, two" in desk.refused("hosts", "drain", "three")
    item = desk.spawn("print('at work', file=sys.stderr, flush=True); mark('up'); hang()")
    one.marked("up")
    assert desk.running(item)["host"] == "one"
    assert desk.json("logs", item)["lines"] == ["stderr: at work"]
    rows = [line.split() for line in desk.crux("hosts").stdout.splitlines()[1:]]
    assert [(row[0], *row[2:4], row[-1]) for row in rows] == [
        ("one", "ready", "1/4", "web"),
        ("two", "drained", "0/4", "web"),
    ]

    draining = desk.start("hosts", "drain", "one", "--wait")
    until(lambda: desk.json("hosts")[0]["state"] == "draining")
    assert draining.poll() is None
    desk.crux("cancel", item, "--note", "enough", status=None)
    assert desk.wait(item)["ending"] == "cancelled"
    assert draining.communicate()[0] == "one is drained. Open runs: 0.\n"

    desk.crux("hosts", "undrain", "two")
    desk.crux("spawn", item, "--resume", "--brief", "-", input=script("report()"))
    assert desk.wait(desk.spawn("report()"))["host"] == "two"
    assert [row["state"] for row in desk.json("ps")] == ["queued"]
    desk.crux("hosts", "undrain", "one")
    assert desk.wait(item)["host"] == "one"
    assert desk.endings(item) == ["cancelled", "reported"]


def test_a_small_load_loses_nothing(url):
    report = load.measure(url, servers=2, hosts=20, runs=100, samples=5, limit=150)
    assert "All 105 runs started once and ended once" in report


def test_a_command_says_why_its_daemon_cannot_reach_the_database(world):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://crux@127.0.0.1:{deaf.getsockname()[1]}/crux"
        world.configure(server={"database": url})
        assert "Connection refused" in world.crux("list", status=5).stderr
