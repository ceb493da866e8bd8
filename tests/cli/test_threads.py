import pytest

from cruxd.cli.common import api
from cruxd.cli.threads.commands import send_answer
from cruxd.protocol.threads import routes
from cruxd.system.errors import Refusal


def test_a_thread_goes_through_every_verb(world):
    assert world.json("push", "-", input="Fix \x1b[2Jthe login\r\n")["id"] == 1
    world.crux("push", "--project", "api", "Another")
    world.crux("accept", "#1", "--actor", "lead-web", "--title", "Login", "--status", "reading")
    world.crux("activity", "--item", 1, "Found it.", "--status", "fixing")
    assert "filed on the project web" in world.crux("activity", "Good morning.").stdout
    assert world.crux("list", "--project", "web").stdout.splitlines()[1].split() == [
        *("#1", "web", "working", "Login", "fixing")
    ]
    world.crux("need", "--item", 1, "--kind", "decide", "Ship it?")
    assert "Ship it?" in world.crux("needs").stdout
    assert "Give your answer" in world.refused("answer", 1)
    world.crux("answer", 1, "Yes.")
    world.crux("route", 1, "--project", "api", "--note", "It is the API's.")
    world.crux("done", 1)
    assert "--reopen" in world.refused("supervise", 1)
    shown = world.crux("show", 1).stdout
    assert "Fix the login" in shown and "Found it." in shown and "\x1b" not in shown
    assert [(p["slug"], p["open"], p["lead"]) for p in world.json("projects")] == [
        ("api", 1, "none"),
        ("web", 0, "none"),
    ]


def test_show_pages_through_a_long_thread(world):
    world.crux("push", "Chatty")
    for number in range(205):
        world.api("POST", "/api/activities", item=1, text=str(number))
    assert [int(a["text"]) for a in world.json("show", 1)["activities"]] == list(range(205))


def test_folders_of_one_name_are_different_projects(world):
    twin = world.home / "old" / "web"
    twin.mkdir(parents=True)
    slugs = [world.json("push", "x", cwd=folder)["project"] for folder in (world.cwd, twin, twin)]
    assert slugs == ["web", "web-2", "web-2"]


def test_a_mistyped_project_is_pointed_out_and_forgotten_once_its_threads_are_closed(world):
    assert world.crux("push", "--project", "api", "First").stderr.startswith("Warning")
    assert world.crux("needs", "--project", "api").stderr == ""
    assert "There are: api." in world.crux("needs", "--project", "apj").stderr
    assert "is in api, not web" in world.refused("spawn", 1, "--project", "web")
    assert [lead["state"] for lead in world.json("leads")] == ["no-repo"]
    world.crux("done", 1)
    assert world.json("swarm", "up") == []


@pytest.mark.parametrize("kinds", [["secret"], ["secret", "decide"], []])
def test_what_may_be_a_secret_is_never_sent(monkeypatch, kinds):
    needs = [{"need": n, "kind": kind, "question": "?"} for n, kind in enumerate(kinds, 1)]

    def ask(route, item, **fields):
        return {"needs": needs} if route is routes.SHOW else fields

    monkeypatch.setattr(api, "ask", ask)
    if len(needs) == 1:
        assert send_answer(1, "hunter2") == {"text": "acknowledged", "need": 1}
    else:
        with pytest.raises(Refusal, match="open need"):
            send_answer(1, "hunter2")
