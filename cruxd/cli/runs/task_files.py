"""Reads a folder of task files: each one's text, its front matter and its place in the order."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from cruxd.cli.common import arguments
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

SUFFIXES = (".md", ".markdown", ".txt")
_KEYS = ("title", "project", "after", "model", "cli", "base", "budget", "attach")
_LISTS = ("after", "attach")
# Front matter opens with a key or a comment. A rule with prose under it is only Markdown.
_OPENING = re.compile(r"""\s*---[^\S\n]*\n(?=(?:\s*#.*\n)*\s*(?:["'{]*[\w-]+["']?\s*[:=]|---))""")
_CLOSING = re.compile(r"^[^\S\n]*(?:---+|\.\.\.)[^\S\n]*$", re.MULTILINE)
_CODE = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(
    r"^ {0,3}(?:#{1,6}[^\S\n]+(\S.*)|(\S.*)\n {0,3}(?:===+|---+) *$)", re.MULTILINE
)


@dataclass
class TaskFile:
    path: Path
    text: str
    values: dict[str, list[str]] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # for each key
    after: list["TaskFile"] = field(default_factory=list)
    after_threads: list[int] = field(default_factory=list)

    def get(self, key: str) -> str | None:
        return self.values[key][0] if key in self.values else None

    def heading(self) -> str | None:
        found = _HEADING.search(_CODE.sub("", self.text))
        return found and one_line(re.sub(r" #+ *$", "", one_line(found[1] or found[2], 400)), 200)

    def refusal(self, why: str, at: str | int | None = None) -> Refusal:
        """`at` is the number of the bad line, or the key that is on it."""
        line = self.lines.get(at) if isinstance(at, str) else at
        return Refusal(f"{self.path}{f':{line}' if line else ''}: {why}\nNothing was queued.")


def read(path: Path) -> TaskFile:
    task = TaskFile(path, arguments.read_file(str(path)))
    if opening := _OPENING.match(task.text):
        first = opening[0].count("\n") + 1
        if not (closing := _CLOSING.search(task.text, opening.end())):
            raise task.refusal("The front matter has no closing line of ---.", first - 1)
        _read_front_matter(task, task.text[opening.end() : closing.start()], first)
        task.text = task.text[closing.end() :].lstrip("\n")
        if not task.text.strip():
            raise task.refusal("There is no task after the front matter.")
    return task


def _read_front_matter(task: TaskFile, source: str, first: int) -> None:
    import yaml

    # A word processor puts no-break spaces where YAML wants plain ones.
    source = source.replace("\N{NO-BREAK SPACE}", " ").expandtabs(2)
    try:
        # Nodes keep their line numbers, and leave every value as the text that was typed.
        document = yaml.compose(source, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        why = f"This is not YAML: {problem}. Put a value that holds a colon in quotes."
        raise task.refusal(why, first + (mark.line if mark else 0)) from None
    if document and not isinstance(document, yaml.MappingNode):
        raise task.refusal("Write each line as `key: value`, with a space after the colon.", first)
    for name, value in document.value if document else ():
        key, line = one_line(str(name.value), 40).lower(), first + name.start_mark.line
        if key not in _KEYS:
            meant = "".join(f" Did you mean {k}?" for k in difflib.get_close_matches(key, _KEYS, 1))
            raise task.refusal(f"There is no key {key}.{meant} The keys: {', '.join(_KEYS)}.", line)
        if key in task.lines:
            raise task.refusal(f"{key} is given twice; see line {task.lines[key]}.", line)
        task.lines[key] = line
        nodes = value.value if isinstance(value, yaml.SequenceNode) and key in _LISTS else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in nodes):
            raise task.refusal(f"{key} takes one value{', or a list' * (key in _LISTS)}.", line)
        if any(re.match(r" +#\S", source[node.end_mark.index :]) for node in nodes):
            raise task.refusal("YAML drops what follows a #. Put the value in quotes.", line)
        if texts := [node.value.strip() for node in nodes if node.value.strip()]:
            task.values[key] = texts


def in_order(tasks: Sequence[TaskFile]) -> list[TaskFile]:
    """Links each task to those that it names in `after`, and puts it behind them."""
    by_name: dict[str, list[TaskFile]] = {}
    for task in tasks:
        for name in {task.path.name, task.path.stem}:
            by_name.setdefault(name, []).append(task)
    for task in tasks:
        for value in task.values.get("after", ()):
            for name in [value] if value in by_name else value.split(","):
                _link(task, name.strip().removeprefix("./"), by_name)
    by_path = {task.path: task for task in tasks}
    graph = {task.path: [before.path for before in task.after] for task in tasks}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        why = f"This is a cycle: {' after '.join(path.name for path in cycle)}."
        raise by_path[cycle[0]].refusal(why, "after") from None
    # The order of the names is kept, except that a task brings forward those that it waits for.
    placed: dict[Path, TaskFile] = {}
    pending = list(reversed(tasks))
    while pending:
        if unplaced := [before for before in pending[-1].after if before.path not in placed]:
            pending += reversed(unplaced)
        else:
            placed.setdefault(pending[-1].path, pending.pop())
    return list(placed.values())


def _link(task: TaskFile, name: str, by_name: dict[str, list[TaskFile]]) -> None:
    match by_name.get(name, []):
        case [before]:
            task.after.append(before)
        case [] if re.fullmatch("#[0-9]{1,17}", name):
            task.after_threads.append(int(name[1:]))
        case []:
            raise task.refusal(f"There is no task file {one_line(name)} beside it.", "after")
        case _:
            raise task.refusal(f"Several files are called {name}. Give its ending too.", "after")
