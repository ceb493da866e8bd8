"""A night that the first release began is finished by this version, with its default settings."""

import json
from pathlib import Path

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support import released
from tests.support.real_claude import bash
from tests.support.repos import git, make_repo
from tests.support.world import AGENT, BIN, script


def test_state_from_the_first_release_opens_whole(world, mock, tmp_path):
    if trouble := bubblewrap.trouble():
        pytest.skip(trouble.partition("\n")[0])
    web, api = make_repo(world.cwd), make_repo(world.home / "api")
    claude = {key: world.config["worker"][key] for key in ("command", "env")}
    world.config = {"server": world.config["server"]}
    world.configure(
        worker=claude,
        projects={
            "web": {"repo": web, "test": "test -s draft.txt"},
            "api": {"repo": api, "test": "test -e done", "command": AGENT},
        },
    )

    world.bin = released.install(tmp_path / "released")
    assert "0.1.0" in world.crux("--version").stdout
    draft = world.state / "worktrees/web/1/draft.txt"
    mock.load(
        [
            {"tool": ("Write", {"file_path": str(draft), "content": "half done\n"})},
            bash("git add draft.txt"),
            {"tool": ("Write", {"file_path": str(draft.with_name("notes")), "content": "mine\n"})},
            bash('crux need --item 1 --kind decide "Red or blue?"'),
            {"text": "I have asked about the paint."},
        ]
    )
    world.crux("spawn", "--new", "Paint the shed")
    assert world.wait(1)["dirty"]
    work = "sh('touch done; git add done; git commit -m Done'); crux('activity', 'Nearly there')"
    running = script("mark('up'); until('go')", work, "report('Finished after the upgrade.')")
    world.crux("spawn", "--new", running, cwd=api)
    world.marked("up")
    pid = world.running(2)["pid"]
    world.crux("pause")
    world.crux("spawn", "--new", "Count the tins")
    before = {item: world.json("show", item) for item in (1, 2, 3)}
    [need] = world.json("needs")

    world.bin = BIN
    world.crux("daemon", "--restart")
    for item, old in before.items():
        new = world.json("show", item)
        posts = zip(new["activities"], old.pop("activities"), strict=True)
        assert all(post.items() >= was.items() for post, was in posts)
        del old["updated_at"]  # Adopting the running worker touches its thread.
        assert {key: new[key] for key in old} == old
    assert world.json("needs") == [need]
    assert [(r["item"], r["state"], r["pid"]) for r in world.json("ps")] == [
        (2, "running", pid),
        (3, "queued", None),
    ]
    assert [row["id"] for row in world.json("list", "--search", "paint")] == [1]
    assert "+half done" in world.crux("diff", 1).stdout

    (world.home / "go").touch()
    finished = world.json("wait", 2, "--checked")
    assert (finished["report"], finished["checks"]["tests"]) == (
        "Finished after the upgrade.",
        "passed",
    )
    assert "Nearly there" in world.crux("show", 2).stdout
    mock.load([{"text": "There are three tins."}])
    world.crux("unpause")
    assert world.wait(3)["report"] == "There are three tins."

    # The old conversation goes on in the old worktree, but now in the sandbox.
    finish = "git status --short >>notes; touch ~/escaped; git add --all; git commit -qm Blue"
    mock.load([bash(finish), {"text": "It is blue."}])
    world.crux("answer", 1, "Blue.")
    assert world.json("wait", 1, "--checked")["checks"]["standing"] == "ready"
    assert "I have asked about the paint." in json.dumps(mock.requests[-1]["body"]["messages"])
    assert not (world.home / "escaped").exists()

    for item in (1, 2):
        world.crux("merge", item)
    assert git(web, "show", "main:draft.txt") == "half done" and Path(api, "done").exists()
    assert git(web, "show", "main:notes").splitlines() == ["mine", "A  draft.txt", "?? notes"]
    assert [world.endings(item) for item in (1, 2, 3)] == [["reported"] * n for n in (2, 1, 1)]
    assert world.json("push", "One more")["id"] == 4
