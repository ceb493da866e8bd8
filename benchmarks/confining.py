"""What the sandbox adds to a run: the same worker in the same repo, with it and without it."""

import json
import time
from statistics import median

import psutil

from benchmarks.contenders import Cruxd
from tests.support import repos
from tests.support.world import until

_STARTS, _WAITING = 9, 10
_WORKER = """\
case $(tail -n 1) in
*wait*) crux show "$CRUX_ITEM" >/dev/null; crux activity waiting; exec sleep 3600 ;;
esac
echo '{"type":"result","subtype":"success","is_error":false,"result":"'"$1"'"}'
"""


def _start_ms(cruxd, project, item):
    """From the request to the worker's first act. The thread has its checkout already."""
    asked = time.time()
    cruxd.call("POST", "/api/runs", item=item, brief="go", in_place=project.endswith("place"))
    outcome = cruxd.call("GET", f"/api/items/{item}/outcome?wait=60")
    return (float(outcome["report"]) - asked) * 1000


def _mebibytes(cruxd, project):
    """The proportional memory of a waiting run that has used its socket, with its keeper."""
    items = [
        cruxd.call("POST", "/api/runs", new="wait", project=project)["item"]
        for _ in range(_WAITING)
    ]
    for item in items:
        until(lambda item=item: '"waiting"' in json.dumps(cruxd.call("GET", f"/api/items/{item}")))
    time.sleep(1)
    rows = [row for row in cruxd.call("GET", "/api/runs") if row["item"] in items]
    keepers = [psutil.Process(row["pid"]).parent() for row in rows]
    family = [process for keeper in keepers for process in (keeper, *keeper.children(True))]
    return sum(process.memory_full_info().pss for process in family) / _WAITING / 2**20


def measure(scratch):
    with Cruxd(scratch / "home", slots=100) as cruxd:
        command = ["sh", "-c", f'set -- "$(date +%s.%N)"\n{_WORKER}', "worker"]
        repo = repos.make_repo(cruxd.home / "repo")
        tables = {
            f"{name}-{where}": {"repo": repo, "command": command, "sandbox": name == "on"}
            for name in ("off", "on")
            for where in ("place", "worktree")
        }
        cruxd.world.configure(projects=tables)
        items = {p: cruxd.call("POST", "/api/items", project=p, text="go")["id"] for p in tables}
        times = {project: [] for project in tables}
        for _ in range(_STARTS):  # They take turns, so that a busy moment costs them all alike.
            for project, item in items.items():
                times[project].append(_start_ms(cruxd, project, item))
                time.sleep(0.3)  # The checks that follow an ending are not part of the next start.

        def medians(where):
            return [median(times[f"{name}-{where}"]) for name in ("off", "on")]

        rows = [
            (f"Spawn to the worker's first act, {words}, ms", 50, *medians(where))
            for where, words in (("worktree", "in a worktree"), ("place", "in place"))
        ]
        memory = (_mebibytes(cruxd, f"{name}-worktree") for name in ("off", "on"))
        rows.append(("Memory of a waiting run, MiB", 15, *memory))
    return ["Measure", "Without", "With", "Added", "Goal", "Result"], [
        [label, off, on, on - off, f"under {goal}", "met" if on - off < goal else "**missed**"]
        for label, goal, off, on in rows
    ]
