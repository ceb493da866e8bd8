"""Printing. Everything passes through `clean`, so nobody's escape codes reach the terminal."""

import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

from cruxd.protocol.runs.routes import Awaited
from cruxd.system import paths
from cruxd.system.text import clean, one_line, span

EXIT_STATUS = {"reported": 0, "died": 1, "unreadable": 3, "cancelled": 4}
COLOURS = {"reported": "green", "died": "red", "unreadable": "yellow", "cancelled": "blue"}


def out(text: str) -> None:
    sys.stdout.write(clean(text) + "\n")
    sys.stdout.flush()


def say(text: str) -> None:
    """Progress and warnings, which are not the command's data."""
    with _if_anyone_reads(sys.stderr):
        sys.stderr.write(clean(text) + "\n")


def say_once(text: str) -> None:
    """For a fact about the set-up, which the user may well have chosen and need not hear again."""
    said = paths.writable_state_dir() / "warned" / f"{zlib.crc32(ascii(text).encode()):08x}"
    if not said.exists():
        say(text)
        with suppress(OSError):  # On a full disk, the warning is merely repeated.
            said.parent.mkdir(0o700, exist_ok=True)
            said.touch(0o600)


def tip(text: str) -> None:
    """Tells a person at a terminal what comes next, the first time that it applies."""
    if sys.stderr.isatty():
        say_once(text)


@contextmanager
def _if_anyone_reads(stream: TextIO) -> Iterator[None]:
    """A reader that has gone, as `head` does, must not stop a run or change its exit status."""
    try:
        yield
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:  # Otherwise the flush at exit would fail too.
            os.dup2(nowhere.fileno(), stream.fileno())


def out_json(value: object) -> None:
    out(json.dumps(value))


def emit(as_json: bool, value: object, text: str) -> None:
    out(json.dumps(value) if as_json else text)


def terminal_width() -> int:
    """Zero if the output does not go to a terminal."""
    return os.get_terminal_size().columns if sys.stdout.isatty() else 0


def table(header: Sequence[str], rows: Sequence[Sequence[object]], empty: str) -> str:
    """Columns as wide as their cells. On a terminal, each line is cut to fit."""
    if not rows:
        return empty
    cells = [["-" if c is None else one_line(str(c), 200) for c in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    width = terminal_width()
    return "\n".join(line[: width or None] for line in lines)


def ago(moment: float) -> str:
    return f"{span(time.time() - moment)} ago"


def markdown(heading: str, text: str, colour: str = "cyan") -> None:
    """Rendered on a terminal, and as it was written anywhere else."""
    if not sys.stdout.isatty():
        return out(f"{heading}\n\n{text}\n")
    from cruxd.cli.common.rendering import render

    return render(heading, text, colour)


def outcome(as_json: bool, value: Awaited) -> int:
    """Prints how a run ended, and returns the exit status for that."""
    ending = value["ending"]
    assert ending
    with _if_anyone_reads(sys.stdout):
        if as_json:
            out_json(value)
        else:
            markdown(f"#{value['item']} {ending.capitalize()}", value["note"], COLOURS[ending])
    return EXIT_STATUS[ending]


@contextmanager
def waiting(label: str) -> Iterator[Callable[[str], None]]:
    """A spinner with the time so far, on a terminal only. It yields a way to change its label."""
    if not sys.stderr.isatty():
        yield lambda _label: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), "{task.description}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(escape(label), total=None)
        yield lambda text: progress.update(task, description=escape(clean(text)))
