"""Changes through the real CLI, with real repositories, daemons and agents."""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import anyio
import pytest

from cruxd.system import identity
from tests.support.crashes import kill_daemon
from tests.support.databases import fresh_database
from tests.support.office import opened
from tests.support.real_claude import bash
from tests.support.repos import commit, git, make_repo
from tests.support.world import AGENT, until

CREW = Path(__file__).parents[1] / "support/crew.py"


@pytest.fixture
def remote(world):
    make_repo(world.cwd, {"shared.txt": "start", "check.sh": "! grep BROKEN *.txt"})
    git(world.home, "clone", "--quiet", "--bare", world.cwd, "remote.git")
    git(world.cwd, "remote", "add", "origin", world.home / "remote.git")
    world.configure(projects={"web": {"repo": world.cwd, "test": "sh check.sh"}})
    return world.home / "remote.git"


def at(world, slug, gate, waits_on):
    def arrived():
        change = world.json("change", "show", slug)
        return (change["gate"], change["waits_on"], change["run"]) == (
            gate,
            waits_on,
            None,
        ) and change

    return until(arrived, 60)


def test_a_lead_and_three_agents_ship_six_changes_through_every_mishap(world, remote):
    slugs = ("left", "right", "killed", "stalls", "fails", "sloppy")
    world.configure(
        worker={"command": [*AGENT, CREW]},
        projects={"web": {"lead_may": ["merge", "push"]}},
        coordinator={"tick": "0.5s"},
    )
    world.crux("swarm", "up")
    world.crux("grant", "lead-web", "--scope", "nudge,spawn")
    for slug in slugs:
        world.crux("change", "add", slug, f"Add {slug}.\n- [ ] Write it", "--ready")
    for name in ("ann", "bob", "cy"):
        world.crux("agent", "add", name)

    os.kill(int(world.marked("doomed")), signal.SIGKILL)
    world.marked("BROKEN")
    os.kill((daemon := world.daemon()).pid, signal.SIGKILL)
    until(lambda: world.daemon() != daemon)
    world.crux("board")
    until((world.home / "awake").exists, 120)
    until(lambda: not (world.json("list") or world.json("ps")), 120)

    changes = {slug: world.json("change", "show", slug) for slug in slugs}
    merges = git(remote, "log", "--first-parent", "--merges", "--format=%H %P", "main")
    merged = {line.split()[0]: line.split()[2] for line in merges.splitlines()}
    for change in changes.values():
        assert [gate["state"] for gate in change["gates"]] == ["passed"] * 6
        tests, review, merge, push = (gate["evidence"] for gate in change["gates"][2:])
        assert merged.pop(merge["commit"]) == tests["head"] == review["head"] == merge["head"]
        assert push["commit"] == merge["commit"]
    assert merged == {} and git(remote, "show", "main:shared.txt") == "both"
    assert git(remote, "show", "main:fails.txt") == git(remote, "show", "main:sloppy.txt") == "good"

    setbacks = [
        (c["slug"], e["gate"]) for c in changes.values() for e in c["evidence"] if not e["passed"]
    ]
    assert setbacks[0][1] == "merge" and setbacks[1:] == [("fails", "tests"), ("sloppy", "review")]
    assert world.endings(changes["killed"]["item"])[0] == "died"

    heard = [json.loads(line) for line in world.marked("heard").splitlines()]
    messages = [event for event in heard if event["type"] == "message"]
    to_crew = [event["id"] for event in messages if event["by"] != "lead"]
    assert len(to_crew) == len(set(to_crew))
    sent = Counter({event["id"]: event["text"] for event in messages}.values())
    assert set(sent.values()) == {1}
    assert sum(text.startswith("Nudge") for text in sent) == 3
    assert sum("is complete" in text for text in sent) == 6


def test_an_outside_agent_and_the_user_take_a_change_through_all_eight_gates(world, remote):
    (world.config_dir / "gates.toml").write_text("[deploy]\n[live-test]")
    world.configure(worker={"command": [*AGENT, CREW]})
    item = world.json("change", "add", "fix", "Fix it.", "--task", "Edit", "--ready")["item"]
    lacks = world.refused("complete", "fix")
    assert lacks == world.refused("done", item) and len(lacks.splitlines()) == 9

    workdir = world.json("change", "claim", "fix", "--actor", "ext")["workdir"]
    commit(workdir, {"fix.txt": "BROKEN"})
    Path(workdir, "fix.txt").write_text("good")
    world.crux("change", "check", "fix", 1, "--actor", "ext")
    assert "uncommitted" in world.json("change", "gather", "fix")["next"]
    git(workdir, "update-index", "--assume-unchanged", "fix.txt")  # the tests see only the commit
    world.crux("change", "gather", "fix")
    at(world, "fix", "tests", "author")
    assert "fix.txt:BROKEN" in world.crux("change", "show", "fix").stdout

    git(workdir, "update-index", "--no-assume-unchanged", "fix.txt")
    commit(workdir, {"fix.txt": "good", "REVIEW.md": "VERDICT: approve"})
    world.crux("change", "gather", "fix")
    at(world, "fix", "review", "reviewer")
    assert "review: nobody has reviewed" in world.refused("merge", item)
    world.crux("change", "review", "fix")
    at(world, "fix", "merge", "lead")

    world.crux("change", "gather", "fix")  # so that no look is under way while the file is written
    world.crux("change", "gather", "fix")  # or the look after the review may see half a commit
    late = commit(workdir, {"late.txt": "unreviewed"})
    assert late[:12] in world.refused("merge", item)
    git(workdir, "reset", "--hard", "HEAD^")
    world.crux("change", "gather", "fix")
    assert "lead_may" in world.refused("merge", item, "--actor", "lead-web")
    assert "Only the user or the lead" in world.refused("merge", item, "--actor", "ext")
    merged = world.json("merge", item)["commit"]

    assert "lead_may" in world.refused("change", "run", "fix", "push", "--actor", "lead-web")
    assert "push: the remote does not" in world.refused("change", "run", "fix", "deploy")
    git(world.cwd, "push", "--quiet", "origin", "main")
    assert world.json("change", "gather", "fix")["gate"] == "deploy"
    assert "projects.web.deploy" in world.refused("change", "run", "fix", "deploy")
    world.configure(projects={"web": {"deploy": "echo once >> ~/deploys; sleep 600"}})
    asker = world.start("change", "run", "fix", "deploy")
    world.marked("deploys")
    asker.kill()
    kill_daemon(world)
    until(lambda: "deploy was interrupted" in world.crux("change", "show", "fix").stdout)
    assert world.marked("deploys") == "once\n"
    until(lambda: "sleep" not in world.programs())
    commands = {"deploy": "git rev-parse HEAD > ~/live", "live_test": "test -s ~/live"}
    world.configure(projects={"web": commands})
    world.crux("change", "run", "fix", "deploy")
    assert world.marked("live").strip() == merged
    at(world, "fix", None, None)

    git(world.cwd, "worktree", "remove", workdir)
    git(world.cwd, "branch", "-d", f"crux/{item}")
    assert world.json("done", item)["state"] == "done"


def test_a_missing_test_command_is_no_pass_and_setting_one_is_enough(world):
    make_repo(world.cwd)
    world.configure(coordinator={"tick": "0.2s"})
    world.crux("change", "add", "fix", "Fix it.", "--ready")
    commit(world.json("change", "claim", "fix", "--actor", "ext")["workdir"], {"a": "b"})
    until(lambda: "Set projects.web.test" in world.crux("board").stdout)
    world.configure(projects={"web": {"test": "true"}})
    at(world, "fix", "review", "reviewer")


def test_the_real_claude_writes_a_change_and_reviews_it_with_its_default_tools(world, remote, mock):
    fix = str(world.state / "worktrees/web/1/fix.txt")
    mock.load(
        [
            {"tool": ("Write", {"file_path": fix, "content": "mended\n"})},
            bash("git add fix.txt && git commit -m Fix && git merge main"),
            bash("crux change check fix 1"),
            {"text": "Fixed."},
            bash("crux diff 1"),
            bash("touch review.txt"),
            {"text": "It is right.\n\nVERDICT: approve"},
        ]
    )
    (world.config_dir / "gates.toml").write_text("review.model = 'claude-opus-4-1'")
    world.crux("grant", "lead-web", "--scope", "spawn")
    world.crux("change", "add", "fix", "Fix it.", "--task", "Edit", "--ready")
    world.crux("agent", "add", "ann")
    at(world, "fix", "merge", "lead")
    assert world.wait(1)["denied"] == ["Bash(touch review.txt)"]
    review = [request["body"] for request in mock.requests if request["agent"]][-1]
    assert "opus" in review["model"] and "+mended" in json.dumps(review)


@pytest.mark.anyio
async def test_of_two_servers_only_one_acts_and_the_other_takes_over(make_world, tmp_path):
    """Only the first has a deadline so short that it would pass a need on to the lead."""
    location, first, second = fresh_database(tmp_path), make_world("one"), make_world("two")

    def serve(world, deadline):
        settings = {"tick": "0.1s", "need_deadline": deadline}
        world.configure(server={"database": location}, coordinator=settings)
        server = world.start("server")
        until((world.state / "crux.sock").exists)
        return server

    async def found(query):
        with anyio.fail_after(60):
            while not await office.sql(query):
                await anyio.sleep(0.02)

    async def holds(world, ttl=0):
        holder = identity.folder_id(world.state)
        await found(f"{lease} AND holder = '{holder}' AND expires_at > {time.time() + ttl}")

    async def pause(_tx):  # inside a transaction of ours, so that it is in none of its own
        one.send_signal(signal.SIGSTOP)
        os.waitpid(one.pid, os.WUNTRACED)

    lease = "SELECT 1 FROM leases WHERE name = 'coordinator'"
    asked = "SELECT 1 FROM events WHERE type = 'message'"
    async with opened(location) as office:
        one = serve(first, "0s")
        await holds(first)
        two = serve(second, "1h")
        await office.transact(pause)
        await holds(second)
        second.configure(coordinator={"tick": "1h"})
        await holds(second, ttl=3600)

        one.send_signal(signal.SIGCONT)
        first.crux("push", "Something.", "--project", "web")
        first.crux("need", "--item", 1, "--kind", "answer", "Which?")
        first.crux("grant", "lead-web")  # which wakes its tick
        first.crux("board")
        assert await office.sql(asked) == []

        second.configure(coordinator={"tick": "1s"})
        second.crux("grant", "lead-web")
        await found(f"{lease} AND expires_at < {time.time() + 60}")
        two.kill()
        await found(asked)
        await holds(first)
        assert len(await office.sql(asked)) == 1


def test_an_on_demand_daemon_stays_while_a_change_is_open(world):
    world.crux("grant", "lead-web")
    world.crux("change", "add", "fix", "Fix it.")
    world.crux("daemon", "--stop")
    daemon = world.start("daemon", "--idle-exit", "0.3s")
    until(world.daemon)  # The old daemon's socket file is still there, and proves nothing.
    with pytest.raises(subprocess.TimeoutExpired):
        daemon.wait(2)
    world.crux("done", 1, "--drop")
    assert daemon.wait(60) == 0


def test_an_agent_is_named_as_it_was_typed(world, remote):
    world.crux("agent", "add", "zoë", "--outside")
    world.crux("change", "add", "login", "Fix the login")
    assert world.crux("swarm", "assign", "zoë", "login").stdout.startswith("zoë holds login")
    assert world.crux("swarm", "nudge", "zoë", "Go on.").stdout == "Sent to zoë.\n"
    assert "`cruxd swarm assign zoë login`" in world.crux("swarm", "stop", "zoë").stdout
