"""`spawn --from`: turns a folder of task files into one request, which queues all or none."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cruxd.cli.common import api, arguments, output
from cruxd.cli.messages import attaching
from cruxd.cli.runs import starting, task_files
from cruxd.cli.runs.task_files import TaskFile
from cruxd.host.setup import projects
from cruxd.protocol.base import parse
from cruxd.protocol.runs.batches import MOST_TASKS
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.routes import PROJECTS
from cruxd.system import paths
from cruxd.system.errors import Refusal

_MOST_BYTES = 12 << 20


def tasks_in(source: Path, given: dict[str, Any], *, in_place: bool) -> list[dict[str, Any]]:
    """The `tasks` of a SpawnMany. Every file is read and checked before anything is sent."""
    files = _read(source)
    planner = _Planner(given, in_place)
    tasks = [task for file in files for task in planner.tasks_for(file)]
    if len(tasks) > MOST_TASKS or len(json.dumps(tasks, default=str)) > _MOST_BYTES:
        raise Refusal(f"One spawn takes {MOST_TASKS} tasks and {_MOST_BYTES >> 20} MB at most.")
    attached = list(dict.fromkeys(path for task in tasks for path in task["spawn"]["attach"]))
    ids = dict(zip(attached, attaching.upload(attached), strict=True))
    for task in tasks:
        task["spawn"]["attach"] = [ids[path] for path in task["spawn"]["attach"]]
    return tasks


def _read(source: Path) -> list[TaskFile]:
    listed = [source] if source.is_file() else sorted(source.glob("[!.]*"), key=_by_number)
    found = [path for path in listed if path.is_file() or not path.exists()]
    named = [path for path in found if path.suffix.lower() in task_files.SUFFIXES]
    if not named:
        raise Refusal(f"{source} is not a folder with .md or .txt files in it.")
    if len(named) > MOST_TASKS:
        raise Refusal(f"{source} has {len(named)} task files, and the limit is {MOST_TASKS}.")
    read: dict[Path, TaskFile | Refusal] = {}
    for path in named:
        try:
            read[path] = task_files.read(path)
        except Refusal as refusal:
            read[path] = refusal
    # A log or a document that a task attaches is not itself a task, and may hold anything.
    attached = {
        (path.parent / paths.typed(name)).resolve()
        for path, file in read.items()
        if isinstance(file, TaskFile)
        for name in file.values.get("attach", ())
    }
    files = []
    for path, file in read.items():
        if path.resolve() in attached and not (isinstance(file, TaskFile) and file.lines):
            continue
        if isinstance(file, Refusal):
            raise file
        files.append(file)
    if others := [p.name for p in found if p not in read and p.resolve() not in attached]:
        output.say(f"Left out, as they are not .md or .txt: {', '.join(others)}")
    return task_files.in_order(files)


def _by_number(path: Path) -> str:
    """So that 9-x.md comes before 10-y.md."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name)


@contextmanager
def _blaming(file: TaskFile, key: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise file.refusal(str(refusal), key) from None


class _Planner:
    """Lays each file's keys over the command's options."""

    def __init__(self, given: dict[str, Any], in_place: bool) -> None:
        self._given, self._in_place = given, in_place
        self._shared_files = attaching.checked(given["attach"])
        self._requests: dict[object, dict[str, Any]] = {}  # Each asks git, so they are shared.
        self._slugs: list[str] = []
        self._places: dict[Path, list[int]] = {}  # where each file's tasks are in the batch
        self._count = 0

    def tasks_for(self, file: TaskFile) -> Iterator[dict[str, Any]]:
        with _blaming(file, "attach"):
            own = attaching.checked(file.values.get("attach", ()), file.path.parent)
            contents = [hashlib.sha256(attaching.read(path)).hexdigest() for path in own]
        self._places[file.path] = []
        for project in self._projects(file):
            identity = (file.path.resolve(), project, file.values, file.text.strip(), contents)
            yield {
                "name": str(file.path),
                "fingerprint": hashlib.sha256(ascii(identity).encode()).hexdigest()[:32],
                "after": [place for before in file.after for place in self._places[before.path]],
                "spawn": self._spawn(file, project) | {"attach": [*self._shared_files, *own]},
            }
            self._places[file.path].append(self._count)
            self._count += 1

    def _projects(self, file: TaskFile) -> Sequence[str]:
        if not (project := file.get("project")):
            self._given["project"] = self._given["project"] or [arguments.project_or_here(None)]
            return list(dict.fromkeys(self._given["project"]))
        self._slugs = self._slugs or sorted(
            {*projects.known(paths.state_dir()), *(row["slug"] for row in api.ask(PROJECTS))}
        )
        if project not in self._slugs:
            why = f"There is no project {project}. There are: {', '.join(self._slugs) or 'none'}."
            raise file.refusal(f"{why} `cruxd init` in a repo adds one.", "project")
        return [project]

    def _spawn(self, file: TaskFile, project: str) -> dict[str, Any]:
        own: dict[str, Any] = {key: file.get(key) for key in ("model", "cli", "base")}
        own = {key: value for key, value in own.items() if value} | _budget(file)
        for key in own.keys() - {"budget"}:
            with _blaming(file, key):
                parse(Spawn, {"options": {key: own[key]}})
        if (shared := (project, *own.items())) not in self._requests:
            given: dict[str, Any] = {"project": project, "new": "a task", "attach": ()}
            given = self._given | own | given
            with _blaming(file, "cli"):
                starting.check_cli(given["cli"], given["budget"])
            with _blaming(file, "base"):
                self._requests[shared] = starting.request(given, in_place=self._in_place)
        title = file.get("title") or self._given["title"] or file.heading() or file.path.stem
        after = [*self._given["after"], *file.after_threads]
        spawn = self._requests[shared] | {"new": file.text, "title": title, "after": after}
        with _blaming(file, ""):
            parse(Spawn, spawn)
        return spawn


def _budget(file: TaskFile) -> dict[str, float]:
    if not (typed := file.get("budget")):
        return {}
    amount = re.fullmatch(r"\$? ?([0-9]*\.?[0-9]+) ?(?:\$|USD)?", typed, re.IGNORECASE)
    if not (amount and 0 < float(amount[1]) < math.inf):
        raise file.refusal("Give the budget in dollars, as in `budget: 2.50`.", "budget")
    return {"budget": float(amount[1])}
