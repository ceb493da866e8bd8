"""How long the morning's merge takes, against one run of the project's tests."""

import time

from benchmarks.supervising import timed
from tests.support.repos import commit, make_repo
from tests.support.world import World, script

TEST_SECONDS = 5
BRANCHES = 8


def measure(scratch):
    world = World(scratch / "home")
    try:
        return list(_rows(world))
    finally:
        world.close()


def _ready(world, count):
    """Threads that have reported and passed. Only the merge's own tests run in the sandbox."""
    world.configure(worker={"sandbox": False})
    task = script("sh('touch new-$CRUX_ITEM && git add -A && git commit -qm Work')", "report()")
    items = [world.api("POST", "/api/runs", new=task, project="web")["item"] for _ in range(count)]
    for item in items:
        assert world.json("wait", item, "--checked")["checks"]["standing"] == "ready"
    world.configure(worker={"sandbox": True})
    return items


def _rows(world):
    files = {f"src/{n // 50}/{n}.py": f"value = {n}\n" * 40 for n in range(1000)}
    repo = make_repo(world.cwd, files)
    project = {"repo": repo, "test": f"sleep {TEST_SECONDS}"}
    world.configure(projects={"web": project}, limits={"max_checks": 0})
    world.crux("ps")

    def row(label, *command):
        return label, timed(lambda: world.crux(*command)) / 1000

    [item] = _ready(world, 1)
    yield row("`merge`: one checked branch, on a base that has not moved", "merge", item)
    _ready(world, BRANCHES)
    time.sleep(1)  # for the survey that follows the last check
    yield row(f"`digest`: {BRANCHES} ready branches, and nothing has moved", "digest")
    commit(repo, {"moved": ""})
    yield row(f"`list`: {BRANCHES} ready branches, after the base has moved", "list")
    label = f"`merge --ready`: {BRANCHES} branches, with tests that take {TEST_SECONDS} s"
    yield row(label, "merge", "--ready")
    assert len(list(repo.glob("new-*"))) == 1 + BRANCHES
