"""Files as people's editors and scripts save them give the same result, or a named cause."""

import json
import os
import signal
from datetime import UTC, datetime

import pytest

from cruxd.config import Config, load_file, read_gates
from cruxd.system.errors import Refusal
from cruxd.system.json_store import JsonStore

FORMS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
}
forms = pytest.mark.parametrize("saved", FORMS.values(), ids=FORMS)
BRIEF = "# Café 登录\n\n- [ ] fix it\n"


@forms
@pytest.mark.parametrize("length", ["90m", "1h30m", "1h 30m", "1.5 Hours"])
def test_a_config_and_a_gate_file(tmp_path, monkeypatch, saved, length):
    monkeypatch.setenv("HOME", "/home/a b")
    path = tmp_path / "my café.toml"
    table = f'[projects.web]\nrepo = "~/my café"\ntimeout = "{length}"\nsetup = """a\nb"""'
    path.write_bytes(saved(table))
    web = load_file(path, Config).project("web")
    assert (web.repo, web.timeout, web.setup) == ("/home/a b/my café", 5400, "a\nb")
    path.write_bytes(saved(f'# Café\n[worktree]\nstall_age = "{length}"\n'))
    assert read_gates(path)[0].stall_age == 5400


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Café".encode("cp1252"), "UTF-8"),
        ("[worker]".encode("utf-16-le"), "UTF-8"),
        ("[worker]\nmodel = “opus”".encode(), "line 2, column 9"),
        ("[limits]\nmax_workers =\xa04".encode(), "line 2, column 14"),
        (b'[limits]\nmax_workers = "4"', "limits.max_workers.*integer"),
        (b'[worker]\ntimeout = "1,5h"', "worker.timeout.*1h30m"),
    ],
)
def test_a_config_that_is_ambiguous_names_the_cause(tmp_path, content, cause):
    (tmp_path / "config.toml").write_bytes(content)
    with pytest.raises(Refusal, match=cause):
        load_file(tmp_path / "config.toml", Config)


def test_a_brief_from_a_folder_a_file_or_standard_input(world):
    (folder := world.home / "my tâches").mkdir()
    for name, saved in FORMS.items():
        (folder / f"{name}.MD").write_bytes(saved(BRIEF))
    world.crux("pause")
    items = [run["item"] for run in world.json("spawn", "--from", "~/my tâches")]
    items.append(world.json("push", "-", input="\ufeff" + BRIEF.replace("\n", "\r\n"))["id"])
    assert [world.api("GET", f"/api/items/{item}")["text"] for item in items] == [BRIEF] * 5
    world.crux("spawn", 5, "--brief", "~/my tâches/bom.MD")
    assert world.api("GET", "/api/items/5")["activities"][0]["text"] == BRIEF


def test_a_terminal_that_is_not_utf_8(world):
    world.crux("push", BRIEF)
    assert "Caf? ??" in world.crux("show", 1, env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize("option", [("1", "--brief"), ("--from",)])
def test_a_tilde_that_is_no_users_is_only_a_name(world, option):
    assert "~briefs" in world.refused("spawn", *option, "~briefs")


def test_spawn_checks_the_config_again_after_each_edit(world):
    world.spawn()
    world.configure(limits={"max_workers": "2"})
    for _ in range(2):
        assert "limits.max_workers" in world.refused("spawn", "--new", "x")


@pytest.mark.parametrize("saved", [*FORMS.values(), lambda text: text.encode("utf-16-be")])
def test_a_store_from_another_program(tmp_path, saved):
    (tmp_path / "store").write_bytes(saved('{\n  "note": "René"\n}\n'))
    assert JsonStore(tmp_path / "store").read() == {"note": "René"}


@pytest.mark.parametrize(
    ("store", "cause"),
    [('{"1:RUN": {"actor": "me", "at": "NOW"}}', "needs `note`"), ('{"a": 1,}', "line 1 column")],
)
def test_a_tombstone_that_cannot_be_read_is_logged_with_the_cause(world, store, cause):
    row = world.running(world.spawn("hang()"))
    store = store.replace("RUN", row["run"]).replace("NOW", datetime.now(UTC).isoformat())
    (world.config_dir / "cancelled.json").write_text(store)
    os.kill(row["pid"], signal.SIGKILL)
    assert world.wait(1)["ending"] == "died"
    lines = (world.state / "daemon.log").read_text().splitlines()
    [warning] = [json.loads(line) for line in lines if "tombstone_unreadable" in line]
    assert cause in warning["cause"]
