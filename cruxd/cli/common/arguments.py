"""The arguments and options that commands share, and how they are read."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from cruxd.cli.common import api
from cruxd.protocol.wire import TEXT_LIMIT
from cruxd.system import paths
from cruxd.system.durations import parse_duration
from cruxd.system.errors import Refusal
from cruxd.system.files import read_text


def item_number(value: str | int) -> int:
    """A thread's number, from `7`, `#7` or the slug of a change."""
    name = str(value).strip().removeprefix("#")
    if name.isascii() and name.isdigit() and len(name) < 18:
        return int(name)
    if re.fullmatch(r"\w[\w.-]{0,63}", name):
        from cruxd.protocol.changes.routes import SHOW_CHANGE

        try:
            return api.ask(SHOW_CHANGE, slug=name)["item"]
        except Refusal as refusal:
            if refusal.code not in ("not_found", "invalid"):
                raise
    raise ValueError(f"{value!r} is not a thread. Write it as 7 or '#7', or give a change's slug.")


ITEM = click.types.FuncParamType(item_number)
ITEM.name = "item"
DURATION = click.types.FuncParamType(parse_duration)
DURATION.name = "duration"

item = click.argument("item", type=ITEM)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
actor = click.option(
    "--actor", metavar="WHO", help="The name to act under. A run always uses its own."
)
project = click.option("--project", metavar="SLUG", help="The project. By default, this folder's.")
only_projects = click.option(
    "--project",
    "only",
    metavar="SLUG",
    multiple=True,
    help="Include only this project. It may be repeated.",
)
each_project = click.option(
    "--project",
    metavar="SLUG",
    multiple=True,
    help="The project. By default, this folder's. Repeat it to start a thread in each.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Only say what would be done.")
title = click.option("--title", help="The thread's title, in two or three words.")
status = click.option("--status", help="The thread's status line: what is happening now.")
reopen = click.option("--reopen", is_flag=True, help="Reopen the thread if it is closed.")


def in_run() -> bool:
    return "CRUX_RUN_TOKEN" in os.environ


def project_or_here(slug: str | None) -> str:
    """The current folder's project is registered on first use."""
    from cruxd.host.setup import projects

    slug = slug or os.environ.get("CRUX_PROJECT")  # A sandbox cannot see the registry.
    return slug or projects.register(paths.writable_state_dir(), Path.cwd())


def each_or_all(slugs: Sequence[str]) -> Sequence[str | None]:
    """The projects that a filter names, once each. None stands for all of them."""
    return [*dict.fromkeys(slugs)] or [None]


def text_or_stdin(text: str) -> str:
    if not text.strip():
        raise Refusal("The text is empty. Give it in quotes, or as - to read standard input.")
    return read_file("-") if text == "-" else text


def read_file(name: str) -> str:
    text = read_text(sys.stdin.fileno() if name == "-" else paths.typed(name), TEXT_LIMIT)
    if not text.strip():
        raise Refusal(
            f"{'Standard input' if name == '-' else name} is empty. Write the text there."
        )
    return text
