"""Choosing an agent CLI, plain programs, siblings, and what a run is charged."""

import json

import pytest

from cruxd.config import Config
from tests.support.repos import git, make_repo
from tests.support.world import AGENT, script, until


def plain(command):
    return {"protocol": "text", "command": ["sh", "-c", command]}


def test_a_model_and_a_command_reach_only_the_cli_that_they_were_written_for():
    config = Config.model_validate(
        {
            "worker": {"command": ["my-claude"], "model": "opus", "env": {"A": "1"}},
            "clis": {"codex": {"model": "gpt-5.2", "env": {"B": "2"}, "pass_env": ["KEY"]}},
            "projects": {"api": {"cli": "gemini"}, "web": {"cli": "codex", "model": "mini"}},
        }
    )
    asked = [("", None), ("", "codex"), ("api", None), ("web", None), ("web", "claude")]
    assert [(*(got := config.with_cli(*each)).command, got.model) for each in asked] == [
        *(("my-claude", "opus"), ("codex", "gpt-5.2"), ("gemini", None)),
        *(("codex", "mini"), ("my-claude", "opus")),
    ]
    assert config.with_cli("web").env == {"A": "1", "B": "2"}
    assert (config.project("web").env, config.project("web").pass_env) == ({"A": "1"}, [])


def test_a_plain_program_is_a_worker_and_unknown_names_are_refused(world):
    world.configure(clis={"mine": plain("grep -c 'Count me'; crux activity hello >&2")})
    assert "Choose from claude, codex" in world.refused("spawn", "--new", "x", "--cli", "cdoex")
    assert "--timeout" in world.refused("spawn", "--new", "x", "--cli", "mine", "--budget", 1)
    outcome = world.json("supervise", "--new", "Count me.", "--cli", "mine")
    assert (outcome["report"], outcome["cli"], outcome["cost_usd"]) == ("1", "mine", None)
    assert "cost unknown" in outcome["note"] and "$0" not in world.crux("digest").stdout
    assert "mine binary" in world.crux("doctor", status=None).stdout

    world.json("supervise", "--new", "Hello.")
    assert "stays with it" in world.refused("spawn", 2, "--resume", "--cli", "mine")
    world.configure(worker={"fallback": ["cdoex"]})
    assert "worker.fallback: there is no CLI named cdoex" in world.refused("spawn", "--new", "x")


def test_siblings_are_shown_side_by_side_and_merging_one_drops_the_others(world):
    repo = make_repo(world.cwd)
    work = "echo $CRUX_MODEL > made-by && git add . && git commit -qm Try && echo Tried."
    world.configure(clis={"mine": plain(work)}, projects={"web": {"repo": repo, "test": "true"}})
    assert "two or more" in world.refused("spawn", "--new", "x", "--try", "mine")
    task = script("sh('echo claude > made-by && git add . && git commit -qm Try'); report()")
    queued = world.json("spawn", "--new", task, "--try", "claude, mine:big,mine:small")
    assert [run["item"] for run in queued] == [1, 2, 3]
    for item in (1, 2, 3):
        assert world.json("wait", item, "--checked")["checks"]["standing"] == "ready"
    table = world.crux("digest").stdout.partition("Choose one")[2].splitlines()[2:5]
    assert "$0.01" in table[0] and "mine big" in table[1] and "1 file, +1" in table[2]

    world.crux("merge", "--ready", status=None)
    assert not (repo / "made-by").exists()
    world.crux("merge", 2)
    assert git(repo, "show", "HEAD:made-by") == "big"
    assert [world.json("show", item)["state"] for item in (1, 3)] == ["dropped"] * 2
    assert world.json("show", 2)["siblings"] == [1, 3] and not world.json("digest")["unmerged"]


def test_runs_that_are_killed_count_against_the_cap(world):
    world.configure(
        worker={"output_format": "stream-json"},
        limits={"unattended_usd_per_day": 1, "max_workers": 1},
    )
    usage = {"input_tokens": 100_000, "output_tokens": 100_000}
    message = {"id": "m", "model": "claude-opus-4-5", "usage": usage}
    line = json.dumps({"type": "assistant", "message": message})
    dies = f"print({line!r}); print({line!r}, flush=True); os.kill(os.getpid(), 9)"
    for _ in range(2):
        world.spawn(dies, flags=["--actor", "lead-web"])
    outcome = world.wait(1)
    assert (outcome["cost_usd"], outcome["estimated"]) == (3, True)
    assert "at least $3.00 (estimated)" in outcome["note"]
    until(lambda: "unattended_usd_per_day" in (world.json("ps")[0]["why"] or ""))


@pytest.mark.parametrize(("version", "cost"), [("2.1.276", 5), ("2.1.277", 1)])
def test_a_resume_is_charged_as_that_version_of_claude_counts(world, version, cost):
    wrapper = (
        f'[ "$1" = --version ] && exec echo "{version} (Claude Code)"; exec {" ".join(AGENT)} "$@"'
    )
    world.configure(worker={"command": ["sh", "-c", wrapper, "claude"]})
    world.crux("supervise", "--new", script("report(total_cost_usd=5 if resumed else 4)"))
    assert world.json("supervise", 1, "--resume")["cost_usd"] == cost
