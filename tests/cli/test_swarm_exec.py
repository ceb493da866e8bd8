"""The exec backend, with real tmux and a scripted lead."""

import json
import shlex
import subprocess
import sys

import psutil
import pytest

from cruxd.host.leads import tails
from cruxd.system.sandbox import bubblewrap
from tests.support.leads import private_tmux, results, state_of
from tests.support.world import BIN, until

START = "tmux new-session -d -s {name} -c {repo} '{command}'"
STOP = "tmux kill-session -t ={name}"
# Like claude, it gives its tail a session of its own.
LEAD = """
import json, os, subprocess, sys, time
with open(os.path.expanduser("~/started"), "a") as log:
    print(json.dumps([os.getpid(), os.getcwd(), sys.argv[1:], dict(os.environ)]), file=log)
if not os.path.exists(os.path.expanduser("~/deaf")):
    tail = ["crux", "tail", "--project", sys.argv[2][5:], "--actor", sys.argv[2]]
    subprocess.Popen(tail, start_new_session=True, stdout=subprocess.DEVNULL)
time.sleep(600)
"""


@pytest.fixture(autouse=True)
def tmux(world):
    (world.home / "lead.py").write_text(LEAD)
    agent = shlex.join([sys.executable, "-S", str(world.home / "lead.py")])
    world.configure(
        projects={"web": {"repo": world.cwd}},
        swarm={"backend": "exec", "agent": agent, "exec": {"start": START}},
    )
    with private_tmux(world) as tmux:
        yield tmux


def templates(world, **given):
    world.configure(swarm={"exec": given})


def started(world):
    until(lambda: world.marked("started").endswith("\n"))
    return [json.loads(line) for line in world.marked("started").splitlines()]


def tails_of(world):
    return [p for p in psutil.process_iter(["cmdline"]) if is_tail(world, p)]


def is_tail(world, process):
    try:
        ours = process.environ().get("HOME") == str(world.home)
    except psutil.Error:
        return False
    return ours and tails.arguments(process.info["cmdline"] or []) is not None


def up_and_tailing(world):
    assert results(world, "swarm", "up") == {"web": ("start", "uncovered")}
    until(lambda: world.json("projects")[0]["lead"] == "tailing")


def test_up_twice_at_once_starts_one_lead_and_down_leaves_a_strangers_tail(world, tmux):
    templates(world, start=START.replace("-s {name}", "-s {name}-$$"), stop="tmux kill-server")
    both = [world.start("swarm", "up", "--json") for _ in range(2)]
    assert sorted(json.load(up.stdout)[0]["action"] for up in both) == ["skip", "start"]
    until(lambda: state_of(world) == "covered")
    assert len(started(world)) == len(tmux("list-sessions").splitlines()) == 1

    stranger = world.start("tail")
    until(lambda: len(tails_of(world)) == 2)
    [refusal] = world.json("swarm", "up", status=2)
    assert refusal["reason"] == "duplicate" and f"pid {stranger.pid}" in refusal["detail"]

    assert results(world, "swarm", "down") == {"web": ("stop", "running")}
    assert [p.pid for p in tails_of(world)] == [stranger.pid] and not tmux("list-sessions")
    assert results(world, "swarm", "down") == {"web": ("skip", "not-ours")}
    assert results(world, "swarm", "down", "--project", "web", status=2)["web"][0] == "refuse"
    assert stranger.poll() is None


def test_a_lead_that_never_tails_is_starting_and_then_stalled(world):
    templates(world, stop=STOP)
    (world.home / "deaf").touch()
    world.crux("swarm", "up")
    assert results(world, "swarm", "up") == {"web": ("skip", "starting")}
    record = json.loads((world.state / "leads.json").read_text())
    record["web"]["at"] -= 181
    (world.state / "leads.json").write_text(json.dumps(record))
    assert "folder-trust" in world.crux("swarm", "up", status=2).stdout
    assert state_of(world) == "stalled" and len(started(world)) == 1


def test_a_lead_whose_tail_died_is_not_healthy_and_one_that_died_is_replaced(world, tmux):
    up_and_tailing(world)
    tails_of(world)[0].kill()
    until(lambda: state_of(world) == "tail-down")
    tmux("kill-server")
    until(lambda: state_of(world) == "uncovered")
    assert results(world, "swarm", "down", "--dry-run") == {"web": ("skip", "already-gone")}
    assert results(world, "leads", "--fix") == {"web": ("start", "uncovered")}
    until(lambda: len(started(world)) == 2)


def test_down_never_claims_a_lead_that_it_could_not_stop(world, tmux):
    up_and_tailing(world)
    [refusal] = world.json("swarm", "down", status=2)
    assert refusal["reason"] == "unaddressable" and "swarm.exec.stop" in refusal["detail"]
    templates(world, stop="echo no such lead; exit 1")
    assert "no such lead" in world.crux("swarm", "down", status=2).stdout
    assert state_of(world) == "covered"

    tmux("kill-server")
    until(lambda: results(world, "swarm", "down", "--dry-run")["web"][1] == "still-tailed")
    assert "which has ended" in world.crux("leads").stdout
    templates(world, stop=STOP)
    assert results(world, "swarm", "down") == {"web": ("stop", "still-tailed")}
    assert tails_of(world) == []


@pytest.mark.parametrize("start", ["{command}", "nohup {command} &"])
def test_a_lead_that_is_our_own_child_needs_no_stop_template_even_after_a_switch(world, start):
    templates(world, start=start)
    up_and_tailing(world)
    world.configure(swarm={"backend": "native"})
    assert results(world, "swarm", "down") == {"web": ("stop", "running")}
    assert [p.pid for p in world.processes()] == [world.daemon().pid]


def test_a_start_without_the_launcher_is_stopped_only_once_its_tail_has_gone(world):
    templates(world, start="tmux new -d -s {name} 'crux tail --project {slug} --actor {name}'")
    up_and_tailing(world)
    assert results(world, "swarm", "down", status=2) == {"web": ("refuse", "unaddressable")}
    templates(world, stop=STOP)
    assert results(world, "swarm", "down") == {"web": ("stop", "still-tailed")}
    assert tails_of(world) == []


def test_awkward_paths_arrive_intact_through_tmux(world):
    name = 'it\'s a "$(touch pwned)" `touch pwned`; x'
    repo, state = world.home / name, world.home / f"state {name}"
    repo.mkdir()
    world.env["XDG_STATE_HOME"] = str(state)
    world.state.mkdir(parents=True)  # the database is configured to stay there
    world.configure(projects={"web": {"repo": repo}})
    up_and_tailing(world)
    [[_, cwd, arguments, _]] = started(world)
    assert cwd == str(repo)
    assert arguments == ["-n", "lead-web", f"Read {state}/crux/leads/web.md and follow it."]
    assert "crux tail --project web" in (state / "crux/leads/web.md").read_text()
    assert not list(world.home.rglob("pwned"))
    assert results(world, "swarm", "up", "--project", name, status=2)[name][1] == "unknown"


def test_the_lead_gets_a_token_of_its_own_which_tmux_does_not_and_down_revokes(world, tmux):
    templates(world, stop=STOP)
    world.env["CRUX_API_TOKEN"] = "the-operators"
    up_and_tailing(world)
    environ = started(world)[0][3]
    assert "the-operators" not in environ.values()
    assert "CRUX_" not in tmux("show-environment", "-g")
    as_lead = {"env": {"CRUX_RUN_TOKEN": environ["CRUX_RUN_TOKEN"]}}
    world.crux("push", "Hello.")
    world.crux("accept", 1, "--actor", "sam", **as_lead)
    assert world.json("show", 1)["activities"][0]["actor"] == "lead-web"
    world.refused("pause", **as_lead)
    world.refused("swarm", "down", **as_lead)
    world.crux("swarm", "down")
    assert "revoked" in world.refused("list", **as_lead)


def test_a_lead_is_confined_and_its_cursor_outlasts_its_sandbox(world, tmux):
    if trouble := bubblewrap.trouble():
        pytest.skip(trouble.partition("\n")[0])
    (world.home / "key").write_text("my-key")
    (world.home / "lead.sh").write_text(
        'touch planted; cat ~/key; echo "$MY_SECRET"; crux tail --project web --actor lead-web'
    )
    world.env |= {"MY_SECRET": "my-variable", "XDG_STATE_HOME": str(world.home.parent / "state")}
    world.state.mkdir(parents=True)  # the database is configured to stay there
    world.configure(worker={"sandbox": True}, swarm={"agent": f"sh {world.home}/lead.sh"})
    templates(world, stop=STOP)

    def screen():
        return tmux("capture-pane", "-pJ", "-t", "lead-web")

    world.crux("push", "The first.")
    up_and_tailing(world)
    until(lambda: "The first." in screen())
    assert state_of(world) == "covered"
    assert "my-" not in screen() and not (world.cwd / "planted").exists()
    assert results(world, "swarm", "down") == {"web": ("stop", "running")}

    world.crux("push", "The second.")
    world.crux("swarm", "up")
    until(lambda: "The second." in screen())
    assert "The first." not in screen()


def test_a_failed_start_is_refused_and_leaves_a_strangers_session_alone(world, tmux):
    templates(world, stop=STOP)
    tmux("new-session", "-d", "-s", "lead-web", "-c", str(world.home), "sleep 600")
    assert "duplicate session" in world.crux("swarm", "up", status=2).stdout
    assert results(world, "swarm", "down") == {"web": ("skip", "no-lead")}
    assert "lead-web" in tmux("list-sessions")

    probe = "tmux has-session -t ={name} && tmux display -p -t ={name}: '#{session_path}'"
    templates(world, probe=probe)
    assert results(world, "swarm", "up", status=2) == {"web": ("refuse", "repo-conflict")}
    tmux("kill-server")
    until(lambda: state_of(world) == "uncovered")
    up_and_tailing(world)
    assert results(world, "swarm", "down") == {"web": ("stop", "running")}


def test_a_bad_template_or_agent_is_refused_before_anything_starts(world, tmux):
    assert "tmux new-session -d -s lead-web" in world.crux("swarm", "up", "--dry-run").stdout
    templates(world, stop="kill {pid}")
    assert "{brief_path}" in world.crux("swarm", "up", status=2).stdout
    world.configure(swarm={"agent": "no-such-agent", "exec": {"stop": STOP}})
    assert "swarm.agent" in world.crux("swarm", "up", status=2).stdout
    assert not tmux("list-sessions") and not (world.state / "leads").exists()


def test_a_tail_that_a_person_watches_is_no_lead(world, tmux):
    world.crux("push", "Hello.")
    tmux("new", "-d", "-s", "mine", "crux tail --project web")
    until(lambda: "Hello." in tmux("capture-pane", "-pJ", "-t", "mine"))
    assert state_of(world) == "uncovered"


def test_a_wrapped_tail_is_one_and_another_installations_is_none(world, make_world):
    other = make_world("other")
    other.start("tail", "--project", "web")
    until(lambda: tails_of(other))
    assert state_of(world) == "uncovered"
    wrapped = ["timeout", "600", "sh", "-c", '"$@"; true', "sh", BIN / "crux", "tail"]
    world.children.append(subprocess.Popen([*wrapped, "--project=web"], env=world.env))
    until(lambda: tails_of(world))
    assert state_of(world) == "covered"
