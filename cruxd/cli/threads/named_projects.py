"""The projects that `--project` names, and the warning for one that does not exist."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.threads import routes
from cruxd.system import paths
from cruxd.system.text import one_line

T = TypeVar("T")


def warn_if_unknown(project: str | None) -> None:
    """A mistyped name would otherwise pass for a quiet project, or start a new one unnoticed."""
    if project is None or arguments.in_run():
        return
    from cruxd.host.setup import projects

    if project in projects.known(paths.state_dir()):
        return
    slugs = [row["slug"] for row in api.ask(routes.PROJECTS)]
    if project not in slugs:
        others = f" There are: {one_line(', '.join(slugs), 300)}." * bool(slugs)
        output.say(f"Warning: {project} is not yet a project.{others}")


def of_projects(only: Sequence[str], ask: Callable[[str | None], list[T]]) -> list[T]:
    """The rows of each project that a repeated --project names, or those of all projects."""
    rows: list[T] = []
    for slug in arguments.each_or_all(only):
        if not (found := ask(slug)):
            warn_if_unknown(slug)
        rows += (row for row in found if not (arguments.in_run() and row in rows))
    return rows
