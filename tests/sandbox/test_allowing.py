"""`allow`, `init` and `doctor`, and a machine on which no sandbox can be made."""

import tomllib

import pytest
import tomlkit

from tests.support import repos
from tests.support.world import script, until


def saved(world):
    return tomllib.loads((world.config_dir / "config.toml").read_text())


def test_allow_grants_what_was_blocked_for_one_thread_or_for_good_and_resumes(boxed, serve):
    host = f"127.0.0.1:{serve().server_port}"
    fetch = f"curl -fsS --noproxy '' http://{host}/"
    agent = boxed.home / "agent.py"
    agent.write_text(
        "sh('date +%N >work; git add work; git commit -qm Work')\n"
        "assert crux('allow', item, '--host', '*').returncode == 2\n"
        f"report(subprocess.getoutput({fetch!r}))"
    )
    command = [*boxed.config["worker"]["command"], str(agent)]
    inherited = {"command": command, "hosts": ["inherited.test"]}
    boxed.configure(worker=inherited, projects={"web": {"test": fetch}})
    config = boxed.config_dir / "config.toml"
    config.write_text(tomlkit.dumps(saved(boxed)))

    first, second = (boxed.wait(boxed.spawn()) for _ in range(2))
    assert first["blocked_hosts"] == [host] and "cruxd allow 1" in first["note"]
    assert f"The sandbox blocked {host}" in str(boxed.crux("merge", 1, status=None))
    assert boxed.json("allow", 1)["hosts"] == [host]
    resumed = boxed.wait(1)
    assert (resumed["report"], resumed["session_id"]) == ("hello", first["session_id"])
    assert "The tests passed" in boxed.crux("merge", 1).stdout
    assert "denied nothing" in boxed.refused("allow", 1)
    assert boxed.wait(boxed.spawn())["blocked_hosts"] == [host]

    boxed.crux("allow", second["item"], "--always")
    assert saved(boxed)["projects"]["web"]["hosts"] == ["inherited.test", host]
    assert boxed.wait(second["item"])["report"] == "hello"
    assert boxed.wait(boxed.spawn())["report"] == "hello"
    assert "is not a host" in boxed.refused("allow", 2, "--host", "https://pkgs.test/simple")
    with pytest.raises(AssertionError, match="another run since"):
        boxed.api("POST", "/api/items/2/allow", run=second["run"], hosts=["late.test"])


def test_init_proposes_the_hosts_that_setup_reached_and_doctor_fails_it_without(boxed, serve):
    host = f"localhost:{serve().server_port}"
    (boxed.config_dir / "config.toml").write_text(tomlkit.dumps(saved(boxed)))
    commands = ("--setup", f"curl -fsS http://{host}/ >fetched", "--test", "grep hello fetched")

    def checks():
        found = boxed.json("doctor", status=None)["checks"]
        return {check["name"]: check["status"] for check in found}

    tried = boxed.json("init", *commands)
    assert (tried["trial"]["passed"], tried["proposed_hosts"], tried["hosts"]) == (True, [host], [])
    assert (checks()["sandbox"], checks()["web: setup"]) == ("ok", "fail")
    assert "passed" in boxed.crux("init", "--yes").stderr
    assert saved(boxed)["projects"]["web"]["hosts"] == [host]
    assert checks()["web: setup"] == "ok"
    assert "exit status 3" in boxed.crux("init", "--test", "exit 3").stderr
    assert not repos.git(boxed.cwd, "status", "--porcelain")


def test_where_bubblewrap_is_forbidden_only_what_is_watched_goes_on(boxed):
    boxed.configure(projects={"web": {"test": "true"}})
    item = boxed.spawn("sh('touch a; git add a; git commit -qm A')", "report()")
    boxed.wait(item)
    until(lambda: boxed.json("show", item)["checks"]["standing"] == "ready")
    repos.commit(boxed.cwd, {"moved": "on"})
    boxed.crux("daemon", "--stop")
    (boxed.home / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: Permission denied' >&2; exit 1")
    (boxed.home / "bin/bwrap").chmod(0o755)

    for command in (("spawn", "--new", "A task."), ("merge", item)):
        said = boxed.refused(*command)
        assert "Permission denied" in said and "sandbox = false" in said
    queued = boxed.api("POST", "/api/runs", new="A task.", project="web")["item"]
    outcome = boxed.wait(queued)
    assert outcome["cause"] == "launch" and "sandbox = false" in outcome["error"]
    assert "FAIL  sandbox" in boxed.crux("doctor", status=2).stdout

    watched = boxed.crux("supervise", "--new", script("report(' '.join(sys.argv))"))
    assert "no sandbox" in watched.stderr
    assert "Bash(git commit:*)" in watched.stdout and ",Bash," not in watched.stdout
    assert "no sandbox" in boxed.crux("demo").stderr
    boxed.configure(worker={"sandbox": False})
    assert "The tests passed" in boxed.crux("merge", item).stdout
