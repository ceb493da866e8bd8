"""The configuration and the gate file: their examples, and how mistakes are refused."""

import re
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from cruxd.config import Cli, Config, GateFile, Project, Worker, load_file, load_gates, read_gates
from cruxd.system.errors import Refusal

EXAMPLES = Path(__file__).parent.parent / "config"
USUAL = ["worktree", "implement", "tests", "review", "merge", "push"]


def keys(model):
    for key, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{key}.{inner}" for inner in keys(field.annotation))
        else:
            yield key


def value(root, dotted, get):
    for part in dotted.split("."):
        root = get(root, part)
    return root


def test_the_example_has_every_key():
    load_file(EXAMPLES / "config.toml", Config)
    example = tomllib.loads((EXAMPLES / "config.toml").read_text())
    assert [key for key in keys(Config) if value(example, key, dict.get) is None] == []
    shown = {key for project in example["projects"].values() for key in project}
    assert shown == set(Project.model_fields) - set(Worker.model_fields)


def test_what_the_example_calls_a_default_is_one(tmp_path):
    text = (EXAMPLES / "config.toml").read_text()
    (tmp_path / "config.toml").write_text(re.sub(r"(?m)^(\w+ = .*|\[.*)# Example.*", "", text))
    bare = load_file(tmp_path / "config.toml", Config).model_dump()
    assert (
        bare
        == Config(
            clis={"codex": Cli()}, projects={"web": Project(), "notes": Project()}
        ).model_dump()
    )


def test_the_example_gate_file_names_every_gate_and_loads():
    example = tomllib.loads((EXAMPLES / "gates.toml").read_text())
    assert list(example) == list(GateFile().model_dump(by_alias=True))
    gates = {gate.name: gate for gate in read_gates(EXAMPLES / "gates.toml")}
    assert list(gates) == USUAL
    assert (gates["worktree"].stall_age, gates["review"].model) == (600, "opus")


def test_a_projects_own_gate_file_comes_before_the_common_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert [gate.name for gate in load_gates("web")] == USUAL
    (tmp_path / "crux/gates").mkdir(parents=True)
    (tmp_path / "crux/gates.toml").write_text("[push]\nrequired = false")
    (tmp_path / "crux/gates/web.toml").write_text("[live-test]\n[deploy]")
    assert [gate.name for gate in load_gates("api")] == USUAL[:-1]
    assert [gate.name for gate in load_gates("web")] == [*USUAL, "deploy", "live-test"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tests]\nstall_age = 30", "tests.stall_age: '30' is not a length of time"),
        ("[tests]\nstall_age = 0", "tests.stall_age: Input should be greater than 0"),
        ("[review]\nrounds = '3'", "review.rounds: Input should be a valid integer"),
        ("[review]\nmodel = '--flag'", "review.model: String should match"),
        ("[push]\nrequired = 'no'", "push.required: Input should be a valid boolean"),
        ("tests = true", "tests: Input should be a table"),
        (
            "[tests]\nstal_age = '1m'",
            "key tests.stal_age. The nearest valid one is tests.stall_age",
        ),
        ("[tests]\ncommand = 'true'", "unknown key tests.command"),
        ("[live_test]", "unknown key live_test. The nearest valid one is live-test"),
        ("[merge]\nrequired = false", "push: it needs the merge gate"),
        ("".join(f"{g}.required = false\n" for g in USUAL), "every gate is left out"),
        ("[tests]\n\n[review", "is not valid TOML"),
    ],
)
def test_a_wrong_gate_file_is_refused_with_the_place(tmp_path, text, said):
    (tmp_path / "gates.toml").write_text(text)
    with pytest.raises(Refusal) as refused:
        read_gates(tmp_path / "gates.toml")
    assert str(tmp_path / "gates.toml") in str(refused.value) and said in str(refused.value)


def test_a_wrong_gate_file_stops_the_daemon_from_starting_and_a_change_from_being_added(world):
    gates = world.config_dir / "gates.toml"
    gates.write_text("[review]\nround = 2")
    assert f"{gates}: unknown key review.round" in world.refused("daemon")
    gates.unlink()
    world.crux("board")
    gates.write_text("[review]\nrounds = 2.5")
    assert f"{gates}: review.rounds" in world.refused("change", "add", "fix", "Fix it.")
    assert world.json("list") == []
    assert f"{gates}: review.rounds" in world.crux("doctor", status=None).stdout
