"""The native backend, with a scripted lead."""

import json
import socket

import pytest

from tests.support.leads import results, settle, state_of
from tests.support.office import opened
from tests.support.world import AGENT, until

PRELUDE = """
events = [json.loads(line) for line in brief.splitlines() if line.startswith('{"id"')]
if item:
    sys.exit(report())
with (home / "turns").open("a") as log:
    print(json.dumps({"resumed": resumed, "cwd": os.getcwd(), "brief": brief}), file=log)
"""


@pytest.fixture(autouse=True)
def project(world):
    world.configure(projects={"web": {"repo": world.cwd}})
    lead_does(world, "report()")


def lead_does(world, code):
    (world.home / "lead.py").write_text(PRELUDE + code)
    world.configure(worker={"command": [*AGENT, world.home / "lead.py"]})


def turns(world):
    return [json.loads(line) for line in world.marked("turns").splitlines()]


def turn(world, text):
    """The lead's turn on a new thread."""
    world.crux("push", text, "--project", "web")
    until(lambda: text in world.marked("turns"))
    settle(world)
    return turns(world)[-1]


def test_every_project_is_named_with_its_reason_and_a_refusal_stops_no_other(world):
    world.configure(projects={"old": {"leadless": "archived"}, "bare": {}})
    plan = {
        "bare": ("refuse", "no-repo"),
        "old": ("skip", "leadless"),
        "web": ("start", "uncovered"),
    }
    assert results(world, "swarm", "up", "--dry-run", status=2) == plan
    assert state_of(world) == "uncovered" and not (world.state / "leads").exists()
    assert results(world, "swarm", "up", status=2) == plan
    assert results(world, "swarm", "up", "--project", "web") == {"web": ("skip", "covered")}
    assert world.crux("swarm", "status").stdout == world.crux("leads").stdout
    assert "no such project" in world.refused("leads", "--project", "nope")


def test_a_new_lead_is_told_of_open_threads_and_a_returning_one_of_what_it_missed(world):
    world.crux("push", "Still open.")
    world.crux("push", "Long closed.")
    world.crux("done", 2)
    for up in [world.start("swarm", "up") for _ in range(2)]:
        assert up.wait() == 0
    world.marked("turns")
    settle(world)
    [first] = turns(world)
    assert "Still open." in first["brief"] and "Long closed." not in first["brief"]

    world.crux("swarm", "down")
    world.crux("activity", "--item", 1, "While you were away.")
    assert world.json("ps") == []
    world.crux("swarm", "up")
    until(lambda: "While you were away." in world.marked("turns"))


def test_down_stops_the_open_turn(world):
    lead_does(world, "mark('busy', os.environ['CRUX_RUN']); hang()")
    world.crux("swarm", "up")
    world.crux("push", "Think hard.")
    run = world.marked("busy")
    assert results(world, "swarm", "down") == {"web": ("stop", "running")}
    assert world.processes(run) == [] and world.json("ps") == []
    assert results(world, "swarm", "down") == {"web": ("skip", "no-lead")}


@pytest.mark.anyio
async def test_a_lead_that_is_down_shows_so_and_fix_revives_it(world):
    world.crux("swarm", "up")
    async with opened(world.config["server"]["database"]) as office:  # to skip the backoff
        await office.sql("UPDATE agents SET failures = 3, retry_at = 1e12")
    world.crux("push", "Anyone there?")
    assert state_of(world) == "down"
    assert results(world, "leads", "--fix") == {"web": ("start", "down")}
    until(lambda: "Anyone there?" in world.marked("turns"))
    assert state_of(world) == "covered"


def test_escape_codes_in_a_title_or_a_report_are_never_printed(world):
    evil = "\x1b]0;evil\x07\x1b[2J\x9b2J"
    world.configure(worker={"command": AGENT}, projects={"old": {"leadless": f"gone{evil}"}})
    world.wait(world.spawn(f"report({f'Done{evil}'!r})", flags=("--title", f"Fix{evil}")))
    for command in (["list"], ["show", 1], ["wait", 1], ["tail", "--once"], ["leads"]):
        printed = world.crux(*command).stdout
        assert printed and not {"\x1b", "\x07", "\x9b"} & set(printed)


def test_the_brief_follows_the_configuration_until_it_is_edited(world):
    path = world.state / "leads/web.md"
    world.crux("swarm", "up")
    assert path.read_text() in turn(world, "First.")["brief"]
    assert "You lead web" not in turn(world, "Second.")["brief"]
    world.configure(projects={"web": {"test": "make check"}})
    assert "make check" in turn(world, "Third.")["brief"]

    path.write_text("My own rules.")
    world.configure(projects={"web": {"test": "make test"}})
    world.crux("swarm", "down")
    world.crux("swarm", "up")
    fourth = turn(world, "Fourth.")
    assert fourth["resumed"] and "My own rules." in fourth["brief"]
    assert path.read_text() == "My own rules."
    path.unlink()
    assert "make test" in turn(world, "Fifth.")["brief"]


def test_a_lead_starts_afresh_where_its_repo_has_moved_to(world):
    world.crux("swarm", "up")
    turn(world, "Here.")
    (moved := world.home / 'it\'s "$(moved)"').mkdir()
    world.configure(projects={"web": {"repo": moved}})
    there = turn(world, "There.")
    assert (there["resumed"], there["cwd"]) == (False, str(moved))


def test_a_lead_that_answers_every_post_and_spawns_on_every_report_comes_to_rest(world):
    lead_does(
        world,
        """
crux("activity", "--item", 1, "Noted.")
if any(event["type"] in ("pushed", "reported") for event in events):
    if (spawn := crux("spawn", 1)).returncode:
        mark("refused", spawn.stderr)
report()
""",
    )
    world.crux("swarm", "up")
    world.crux("push", "Go on for ever.")
    assert "crux need" in world.marked("refused")
    settle(world)
    assert world.endings(1) == ["reported"] * 3 and len(turns(world)) == 4


def test_a_lead_on_another_host_covers_the_project_and_is_not_ours_to_stop(world, make_world):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    world.configure(server={"listen": address}, host={"name": "laptop"})
    other = make_world("other")
    other.configure(projects={"web": {"repo": other.cwd}})
    token = world.json("account", "token", "default")["token"]
    other.env |= {"CRUX_API_URL": f"http://{address}", "CRUX_API_TOKEN": token}

    world.crux("swarm", "up")
    assert results(other, "swarm", "up") == {"web": ("skip", "covered")}
    assert results(other, "swarm", "down") == {"web": ("skip", "not-ours")}
    world.crux("swarm", "down")
    other.start("tail", "--actor", "lead-web")
    until(lambda: state_of(world) == "covered")
    assert "another host" in world.crux("swarm", "up").stdout
    assert state_of(other) == "covered"  # its process and its presence are the one tail
