"""What a newcomer is shown: a dozen commands, one program name, and each warning once."""

import ast
import re
from pathlib import Path

import click

import cruxd
from cruxd.cli.group import cruxd as commands
from tests.support.repos import make_repo
from tests.support.world import script

SOURCE = Path(cruxd.__file__).parent
# These write only for agents, whose permissions name `crux`.
FOR_AGENTS = (
    *("agents/", "contract/", "host/leads/", "server/leads/", "server/changes/policy/"),
    *("server/checks/wording.py", "server/messages/recap.py"),
)


def listed(text):
    return re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)


def test_help_shows_a_dozen_commands_and_the_rest_on_request(world):
    short = world.crux("--help").stdout
    assert len(listed(short)) == 12 and "cruxd help --all" in short
    assert {"init", "spawn", "digest", "say", "merge"} < set(listed(short))
    assert world.crux("help").stdout == short
    everything = world.crux("help", "--all").stdout
    assert listed(everything) == commands.list_commands(click.Context(commands))
    assert "..." not in everything.partition("\n")[2], "a summary was cut short"
    assert world.crux("help", "swarm", "up").stdout == world.crux("swarm", "up", "-h").stdout
    assert "No such command 'up'" in world.refused("help", "merge", "up")
    assert not world.state.exists()


def texts_in(file):
    """The strings in a file that a user might be shown. A docstring is one only in `cli/`."""
    if file.suffix != ".py":
        return [file.read_text()]
    nodes = list(ast.walk(ast.parse(file.read_text())))
    notes = [n.value for n in nodes if isinstance(n, ast.Expr) and "cli" not in file.parts]
    strings = (n for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return [n.value for n in strings if n not in notes]


def test_every_hint_for_a_human_names_cruxd():
    names = "|".join(set(commands.list_commands(click.Context(commands))) - {"need"})
    files = (f for f in SOURCE.rglob("*") if f.suffix in (".py", ".html", ".js"))
    assert [
        (file.name, text)
        for file in files
        if not str(file.relative_to(SOURCE)).startswith(FOR_AGENTS)
        for text in texts_in(file)
        if re.search(rf"\bcrux ({names})\b", text)
    ] == []


def test_an_agent_is_given_hints_under_the_name_that_it_may_run(world):
    assert "`cruxd list`" in world.refused("show", 9)
    item = world.spawn("report(crux('show', 'x y').stderr + crux('change', 'show', 'x').stderr)")
    said = world.wait(item)["report"]
    assert "`crux show --help`" in said and "`crux board`" in said and "`cruxd" not in said


def test_a_warning_about_set_up_appears_once_for_each_project(world):
    first, second, other = (
        world.crux("spawn", "--new", "A task", cwd=folder).stderr
        for folder in (make_repo(world.cwd), world.cwd, make_repo(world.home / "api"))
    )
    assert "web has no test command" in first and "nobody will be pushed" in first
    assert second == ""
    assert "api has no test command" in other and "pushed" not in other


def test_cancel_needs_no_note(world):
    world.running(world.spawn("hang()"))
    assert world.crux("cancel", 1).stdout == "#1 cancelled.\n"
    assert world.wait(1)["cancel"] == {"actor": "user", "note": "no reason was given"}
    world.crux("pause")
    world.crux("spawn", "--new", script("report()"))
    world.api("POST", "/api/items/2/cancel", actor="user")
    assert world.wait(2)["ending"] == "cancelled"


def test_the_demo_plays_its_night_without_bubblewrap_and_whatever_git_is_set_to(world):
    (world.home / "bin/bwrap").write_text("#!/bin/sh\nexit 1")
    (world.home / "bin/bwrap").chmod(0o755)
    (world.home / ".gitconfig").write_text("[commit]\ngpgSign = true\n")
    shown = world.crux("demo", env={"ANTHROPIC_API_KEY": "x", "CLAUDE_CODE_USE_BEDROCK": "1"})
    assert "was not given" not in shown.stdout
    assert "no sandbox" in shown.stderr and shown.stdout.count("into main as") == 2


def test_a_newcomers_slips_are_each_met_with_the_remedy(world):
    assert "Did you mean digest?" in world.refused("digets")
    assert '--new "the task"' in world.refused("spawn", "Fix the login timeout")
    assert "Put text in quotes." in world.refused("say", 1, "make", "it", "so")
