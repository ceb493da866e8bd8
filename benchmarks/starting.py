"""Times a start and an ending in a small repo and a huge one, with the real claude confined."""

import statistics
import subprocess
import time

from cruxd.host.branches import spares
from tests.support import real_claude
from tests.support.repos import empty_repo, git
from tests.support.world import World, until

SIZES = (5_000, 100_000)
ROUNDS = 5


def make_repo(path, files):
    """A packed repo with fifty small files in each folder, checked out and at rest."""
    empty_repo(path)
    stream = ["commit refs/heads/main\ncommitter t <t@example.invalid> 0 +0000\ndata 0\n"]
    for number in range(files):
        text = f"def f{number}(x):\n    return x + {number}\n" * 20
        name = f"src/p{number // 50}/m{number}.py"
        stream.append(f"M 644 inline {name}\ndata {len(text)}\n{text}\n")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=path, input="".join(stream), text=True, check=True
    )
    git(path, "reset", "--quiet", "--hard")
    time.sleep(1)
    git(path, "status")


def one_run(world, mock):
    """Milliseconds from `spawn` to the first request, and from the last reply to the outcome."""
    mock.load([{"text": "Done.", "delay": 1}])
    began = time.monotonic()
    outcome = world.wait(world.json("spawn", "--new", "Say done.")["item"])
    ended = time.monotonic()
    assert outcome["ending"] == "reported", outcome["note"]
    asked = next(request["at"] for request in mock.requests if request["agent"])
    return (asked - began) * 1000, (ended - asked - 1) * 1000


def in_repo_of(files, scratch):
    world = World(scratch / str(files))
    try:
        make_repo(world.cwd, files)
        with real_claude.use(world) as mock:
            world.configure(worker={"sandbox": True})
            world.crux("ps")
            times = []
            for _ in range(ROUNDS + 1):
                times.append(one_run(world, mock))
                until((world.state / "worktrees/web" / spares.NAME / "about").exists, 300)
            mock.shutdown()
    finally:
        world.close()
    return times[0][0], *map(statistics.median, zip(*times[1:], strict=True))


def measure(scratch):
    small, huge = (in_repo_of(files, scratch) for files in SIZES)
    labels = (
        "`spawn` to the first API request, with no spare checkout, ms",
        "`spawn` to the first API request, ms",
        "Last API reply to the outcome, ms",
    )
    rows = [[label, a, b, f"{b / a:.1f}×"] for label, a, b in zip(labels, small, huge, strict=True)]
    return ["Measure", *(f"{files:,} files" for files in SIZES), "Ratio"], rows
