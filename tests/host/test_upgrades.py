"""Work that is under way loses nothing when its client, host or server is of another version."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass

import pytest

from cruxd.contract.outcome import Outcome
from cruxd.host import link
from cruxd.host.runs.folder import RunFolder
from cruxd.protocol.hosts.polling import Reply
from cruxd.system.errors import Refusal
from tests.support.crashes import ended, kill_daemon, launched, offer_project, tampered
from tests.support.repos import make_repo
from tests.support.world import script, until

OTHER = "import cruxd; cruxd.__version__ = '9.9.9'"
# Release 0.1.0 made no exception for any route.
STRICT = f"""{OTHER}
from cruxd.protocol import catalog, wire
wire.Route.timeless = property(lambda _: False)
"""


@pytest.mark.parametrize("server", [OTHER, STRICT], ids=["lenient", "strict"])
def test_a_workers_need_reaches_a_server_of_another_version(world, server):
    offer_project(world)
    world.crux("ps")
    ask = "said = crux('need', '--item', item, '--kind', 'decide', 'Drop the table?')"
    launched(world, "until('go')", ask, "mark('asked', said.returncode); report(said.stderr)")
    kill_daemon(world)
    tampered(world, server, "daemon")
    until(lambda: "9.9.9" in world.crux("list", status=None).stderr if world.daemon() else None)
    (world.home / "go").touch()
    assert world.marked("asked") == "0"
    assert [need["question"] for need in world.api("GET", "/api/needs")] == ["Drop the table?"]


def test_a_supervise_from_before_an_upgrade_delivers_after_it(world):
    supervisor = world.start("supervise", "--new", script("mark('up'); until('go'); report()"))
    world.marked("up")
    kill_daemon(world)
    tampered(world, STRICT, "daemon")
    until(lambda: "9.9.9" in world.crux("list", status=None).stderr if world.daemon() else None)
    (world.home / "go").touch()
    output, _ = supervisor.communicate(timeout=60)
    assert "All done." in output and ended(world, {"item": 1}) == ("reported", None, 0)


def test_a_folder_as_the_first_release_wrote_it_is_adopted_with_its_live_worker(world):
    offer_project(world)
    world.crux("ps")
    run = launched(world, "until('go'); report()")
    kill_daemon(world)
    spec = json.loads((record := run["folder"] / "run.json").read_text())
    first = [
        "run",
        "item",
        "kind",
        "project",
        "boot",
        "at",
        "awake_at",
        "timeout",
        "linger",
        "session_id",
        "workdir",
    ]
    record.write_text(json.dumps({key: spec[key] for key in first} | {"version": 1}))
    for path in run["folder"].iterdir():
        if path.name not in ["run.json", "keeper.sh", "brief", "stdout", "stderr", "pids", "exit"]:
            subprocess.run(["rm", "-r", path], check=True)
    world.crux("ps")
    (world.home / "go").touch()
    assert ended(world, run) == ("reported", None, 0)


@dataclass
class Picky:
    """A server that refuses the first things that it is sent."""

    code: str
    times: int = 1
    heard: tuple = ()

    async def perform(self, op):
        self.heard += (op,)
        if len(self.heard) <= self.times:
            raise Refusal("It will not do.", self.code)
        return {}


@pytest.mark.anyio
async def test_an_answer_that_is_refused_for_good_becomes_word_of_that():
    reply = Reply(errand="0" * 12, answer={"deployed": True})
    await link.direct((server := Picky("invalid")).perform).answer(reply)
    assert "carried it out" in server.heard[1].refusal and "deployed" in server.heard[1].refusal
    for code, given_up in (("conflict", True), ("unauthenticated", False)):
        patient = link.direct((server := Picky(code, times=8)).perform)
        while len(server.heard) < 9:
            with suppress(Refusal):
                await patient.answer(reply)
        assert server.heard[:8] == (reply,) * 8 and (server.heard[8] != reply) == given_up


@pytest.mark.anyio
async def test_an_outcome_that_is_refused_for_good_still_brings_its_ending_and_words(tmp_path):
    outcome = Outcome(run="0" * 12, ending="died", cause="oom", report="Half done.", dirty=True)
    server = Picky("invalid")
    await link.direct(server.perform).deliver(RunFolder(tmp_path, outcome.run), outcome)
    plain = server.heard[1].outcome
    assert (plain.ending, plain.report) == ("died", "Half done.") and "oom" in plain.error


def test_a_restart_lets_a_deploy_finish_and_never_repeats_it(world):
    skipped = "".join(f"[{gate}]\nrequired = false\n" for gate in ("tests", "review", "push"))
    (world.config_dir / "gates.toml").write_text(f"{skipped}[deploy]\n")
    deploy = "echo start >>~/log; until [ -e ~/go ]; do sleep 0.05; done; echo end >>~/log"
    world.configure(projects={"web": {"repo": make_repo(world.cwd), "deploy": deploy}})
    work = script("sh('touch a; git add a; git commit -m a'); report()")
    world.crux("change", "add", "c", work, "--ready")
    for command in (["spawn", 1], ["wait", 1], ["change", "gather", "c"], ["merge", 1]):
        world.crux(*command)
    world.start("change", "run", "c", "deploy")
    world.marked("log")
    restart = world.start("daemon", "--restart")
    assert "Waiting for a deploy" in restart.stderr.readline()
    (world.home / "go").touch()
    assert restart.wait(60) == 0
    until(lambda: not any(world.state.glob("jobs/*")))
    assert world.marked("log").split() == ["start", "end"]
