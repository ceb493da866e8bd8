"""A sandboxed run ends as truly as any other, and needs the daemon for nothing but `crux`."""

import os
import signal
import subprocess

import pytest

from tests.support.world import until

HOME = "sandbox/homes/web"


def marked(world, name):
    until((world.state / HOME / name).exists)
    return (world.state / HOME / name).read_text()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, 137), (signal.SIGTERM, 143)])
def test_killing_the_pid_in_ps_reads_as_a_crash_and_leaves_nothing(boxed, number, status):
    stray = "subprocess.Popen(['setsid', 'env', '-i', 'HOME=' + str(home), 'sleep', '600'])"
    item = boxed.spawn(stray, "mark('up')", "hang()")
    marked(boxed, "up")
    os.kill(boxed.running(item)["pid"], number)
    outcome = boxed.wait(item)
    assert (outcome["ending"], outcome["cause"], outcome["exit_code"]) == ("died", "silent", status)
    until(lambda: [process.pid for process in boxed.processes()] == [boxed.daemon().pid])


def test_term_reaches_the_agent_itself_and_its_own_status_is_kept(boxed):
    handler = "signal.signal(15, lambda *_: (report('Last words.'), sys.exit(7)))"
    item = boxed.spawn(handler, "mark('up')", "hang()")
    marked(boxed, "up")
    boxed.crux("cancel", item, "--note", "enough")
    outcome = boxed.wait(item)
    assert (outcome["report"], outcome["exit_code"]) == ("Last words.", 7)
    assert boxed.wait(boxed.spawn("os.kill(os.getpid(), 9)"))["exit_code"] == 137


def test_a_worker_cannot_spoil_its_own_record(boxed):
    item = boxed.spawn(
        f"assert not os.path.exists('{boxed.state}/runs/open/' + os.environ['CRUX_RUN'] + '/exit')",
        "open('/proc/self/fd/0', 'w').write('forged'); report()",
        "os.fchmod(1, 0); os.fchmod(2, 0)",
    )
    outcome = boxed.wait(item)
    assert outcome["ending"] == "reported", outcome["note"]
    folder = until(lambda: list(boxed.state.glob("runs/delivered/*")))[0]
    assert "A scripted task" in (folder / "brief").read_text()
    assert not (folder / "sandbox").exists()


def test_the_network_outlives_the_daemon_and_crux_brings_that_back(boxed, serve):
    port = serve().server_port
    boxed.configure(worker={"hosts": [f"localhost:{port}"]})
    item = boxed.spawn(
        "mark('up'); until('killed')",
        f"mark('fetched', subprocess.getoutput('curl -sS localhost:{port}')); until('go')",
        "report(crux('need', '--kind', 'decide', 'Which?').stderr or 'Asked.')",
    )
    marked(boxed, "up")
    daemon = boxed.daemon()
    daemon.send(signal.SIGKILL)
    until(lambda: not daemon.alive())
    (boxed.state / HOME / "killed").touch()
    assert marked(boxed, "fetched") == "hello"
    assert not boxed.daemon()
    (boxed.state / HOME / "go").touch()
    until(boxed.daemon)
    outcome = boxed.wait(item)
    assert (outcome["report"], outcome["blocked"]) == ("Asked.", True)
    assert not {"CRUX_RUN_TOKEN", "CLAUDE_CONFIG_DIR"} & {*boxed.daemon().environment()}


def test_with_a_remote_server_the_socket_admits_only_the_runs_own_token(boxed, make_world):
    server = make_world("server")
    address = server.json("web")["url"].split("/")[2]
    server.crux("account", "add", "ann")
    token = server.json("account", "token", "ann")["token"]
    boxed.env |= {"CRUX_API_URL": f"http://{address}", "CRUX_API_TOKEN": token}
    boxed.start("daemon", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ask = "curl -s -o /dev/null -w %{http_code} --unix-socket $CRUX_SOCKET http://x/api/items/1"
    headers = [
        "",
        f" -H 'Authorization: Bearer {token}'",
        ' -H "Authorization: Bearer $CRUX_RUN_TOKEN"',
    ]
    item = boxed.spawn(
        "assert 'CRUX_API_TOKEN' not in os.environ and not crux('activity', 'hi').returncode",
        f"report(' '.join(subprocess.getoutput({ask!r} + header) for header in {headers}))",
    )
    assert (outcome := boxed.wait(item))["report"] == "401 401 200", outcome["note"]
