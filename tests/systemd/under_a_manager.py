"""The installed service. test_units.py runs these, or by hand:

tests/support/with-systemd .venv/bin/pytest tests/systemd/under_a_manager.py
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cruxd.system import identity
from cruxd.system.linux.processes import Process
from tests.support.repos import make_repo
from tests.support.world import until

assert os.environ["HOME"] == "/run/home", "these must never meet your own user manager"
LINGERS = os.path.exists("/var/lib/systemd/linger/root")  # the machine's own


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout + done.stderr


def systemctl(*args):
    return run("systemctl", "--user", *args)


def main_pid(unit="cruxd"):
    return int(systemctl("show", unit, "--value", "-p", "MainPID"))


def journal(*filters):
    lines = run("journalctl", "-q", "-t", "cruxd", "-o", "json", *filters).splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture
def world(make_world):
    """Its units are outside the manager's own folders."""
    world = make_world("a b %h $HOME [x]")
    world.env["XDG_RUNTIME_DIR"] = os.environ["XDG_RUNTIME_DIR"]
    yield world
    world.crux("service", "uninstall")
    world.crux("service", "uninstall", "--server")
    assert "cruxd" not in systemctl("list-unit-files", "--type=service")


def test_workers_outlive_a_restart_and_a_kill_and_the_journal_tells_it(world):
    usual = Path.home() / ".config"  # where the manager looks
    usual.mkdir(exist_ok=True)
    (usual / "crux").symlink_to(world.config_dir)
    world.env["XDG_CONFIG_HOME"] = str(usual)
    world.crux("ps")
    on_demand = world.daemon()
    assert ("loginctl enable-linger" in world.crux("service", "install").stderr) != LINGERS
    assert not on_demand.alive() and world.daemon().pid == main_pid()
    assert systemctl("is-enabled", "cruxd") == "enabled\n"
    assert run("systemd-analyze", "--user", "verify", usual / "systemd/user/cruxd.service") == ""

    good, bad = world.spawn("until('go'); report()"), world.spawn("until('go'); sys.exit(7)")
    rows = [world.running(item) for item in (good, bad)]
    for row in rows:
        assert f"/cruxd-run-{row['run']}.scope" in Path(f"/proc/{row['pid']}/cgroup").read_text()
    systemctl("restart", "cruxd")
    os.kill(killed := main_pid(), signal.SIGKILL)
    until(lambda: main_pid() not in (0, killed))  # by systemd, with no command of ours
    (world.home / "go").touch()
    assert (world.wait(good)["ending"], world.wait(bad)["exit_code"]) == ("reported", 7)

    until(lambda: len(journal("EVENT=run_ended")) == 2)
    about = [e for e in journal(f"ITEM={good}") if e["EVENT"] != "run_adopted"]
    assert [(e["EVENT"], e["RUN"], e.get("ENDING"), e["PRIORITY"]) for e in about] == [
        ("run_started", rows[0]["run"], None, "6"),
        ("run_ended", rows[0]["run"], "reported", "6"),
    ]
    assert [(e["ITEM"], e["ENDING"]) for e in journal("-p", "warning")] == [(str(bad), "died")]
    until(lambda: "cruxd-run" not in systemctl("list-units", "--all"))


def test_odd_paths_and_values_arrive_whole_and_secrets_stay_private(world):
    secret = "a \"b\" 'c' $HOME %h `id` \\n \\\nline two # é "
    world.configure(worker={"pass_env": ["GH_TOKEN", "UNSET"]})
    (world.home / "venv").symlink_to(sys.prefix)
    python = world.home / "venv/bin/python"
    env = world.env | {"GH_TOKEN": secret, "OTHER_SECRET": "x"}
    done = subprocess.run(
        [python, "-m", "cruxd", "service", "install"], env=env, capture_output=True
    )
    assert done.returncode == 0 and b"UNSET" in done.stderr, done
    assert Path(f"/proc/{main_pid()}/cmdline").read_text().startswith(f"{python}\0")
    world.spawn("mark('env', json.dumps(dict(os.environ)))", "report()")
    got = json.loads(world.marked("env"))
    assert (got["GH_TOKEN"], got["HOME"]) == (secret, str(world.home))
    assert got["PATH"].endswith(world.env["PATH"])
    assert not {"OTHER_SECRET", "NOTIFY_SOCKET", "WATCHDOG_USEC"} & set(got)
    assert (world.config_dir / "cruxd.env").stat().st_mode & 0o777 == 0o600
    assert "line two" not in systemctl("show", "cruxd")


def test_stop_restart_and_on_demand_start_go_through_the_unit(world, tmp_path):
    world.crux("service", "install")
    first = main_pid()
    world.crux("daemon", "--restart")
    assert first != main_pid() == world.daemon().pid
    world.crux("daemon", "--stop")
    assert systemctl("show", "cruxd", "--value", "-p", "ActiveState") == "inactive\n"
    world.crux("ps", env={"XDG_STATE_HOME": str(tmp_path / "elsewhere")})
    assert main_pid() == 0
    world.crux("daemon", "--stop", env={"XDG_STATE_HOME": str(tmp_path / "elsewhere")})
    world.crux("ps")
    assert main_pid() == world.daemon().pid
    checks = {check["name"]: check for check in world.json("doctor", status=None)["checks"]}
    assert checks["daemon"]["status"] == "ok"
    command = checks["journal"]["detail"].split("`")[1].removesuffix(" -f")
    assert "daemon_ready" in run(*command.split())
    assert checks["lingering"]["status"] == ("ok" if LINGERS else "warn")


def test_the_watchdog_is_fed_and_replaces_a_daemon_that_hangs(world):
    world.crux("service", "install")
    unit = world.home / ".config/systemd/user/cruxd.service"
    unit.write_text(unit.read_text().replace("Sec=60", "Sec=2").replace("RestartSec=2", ""))
    systemctl("daemon-reload")
    systemctl("restart", "cruxd")
    fed = ("show", "cruxd", "--value", "-p", "WatchdogTimestampMonotonic")
    for _ in range(2):
        until(lambda last=systemctl(*fed): systemctl(*fed) != last)  # noqa: B008
    os.kill(hung := main_pid(), signal.SIGSTOP)
    until(lambda: main_pid() not in (0, hung))


def test_a_scope_is_capped_and_holds_a_child_that_cleared_its_environment(world):
    world.configure(worker={"memory_max": "300M"})
    world.crux("service", "install")
    hide = """sh("(env -i setsid sh -c 'echo $$; exec sleep 600' >~/child &)")"""
    item = world.spawn(hide, "hang()")
    scope = f"cruxd-run-{world.running(item)['run']}.scope"
    assert systemctl("show", scope, "--value", "-p", "MemoryMax") == f"{300 << 20}\n"
    assert systemctl("show", scope, "--value", "-p", "OOMPolicy") == "continue\n"
    child = Process.find(int(until(lambda: world.marked("child"))))
    world.crux("cancel", item, "--note", "enough")
    assert world.wait(item)["ending"] == "cancelled"
    assert not child.alive()


def test_a_projects_tests_run_in_a_capped_scope_of_their_own(world):
    scope = "$(basename $(sed -n 's/^0:://p' /proc/self/cgroup))"
    test = f"systemctl --user show -p Id,MemoryMax,OOMPolicy {scope} >${{HOME}}/scope"
    world.configure(projects={"web": {"repo": make_repo(world.cwd), "test": test}})
    world.configure(worker={"memory_max": "300M"})
    world.crux("service", "install")
    item = world.spawn("sh('touch a; git add a; git commit -m a')", "report()")
    world.wait(item)
    world.crux("merge", item)
    shown = world.marked("scope")
    assert "Id=cruxd-job-" in shown and "OOMPolicy=continue" in shown
    assert f"MemoryMax={300 << 20}" in shown


def test_the_server_alone_and_a_host_of_it_are_two_services(world):
    world.crux("service", "install", "--server", "--listen", "127.0.0.1:7420")
    assert identity.holder(world.state, "server").pid == main_pid("cruxd-server")
    unit = world.home / ".config/systemd/user/cruxd-server.service"
    (plain := Path.home() / unit.name).write_text(unit.read_text())
    assert run("systemd-analyze", "--user", "verify", plain) == ""
    assert "already the server" in world.refused("service", "install")
    token = world.json("account", "token")["token"]
    world.env |= {"CRUX_API_URL": "http://127.0.0.1:7420", "CRUX_API_TOKEN": token}
    world.crux("service", "install")
    assert world.wait(world.spawn())["ending"] == "reported"
    assert token not in systemctl("show", "cruxd") + json.dumps(journal())


def test_a_service_that_cannot_start_says_why_in_the_journal(world):
    assert "did not start" in world.refused("service", "install", "--server", "--listen", "nowhere")
    until(lambda: any("Cannot listen" in entry["MESSAGE"] for entry in journal("-p", "err")))
