"""`spawn --try`: one task for several agents."""

from typing import Any

import click

from cruxd.cli.common import arguments
from cruxd.cli.runs import starting
from cruxd.host.setup import projects
from cruxd.system import git, paths
from cruxd.system.errors import Refusal


def tasks(attempts: str, given: dict[str, Any], *, alone: bool) -> list[dict[str, Any]]:
    """The tasks of a batch. `alone` says that an option was given which allows only one worker."""
    names = [name.strip() for name in attempts.split(",")]
    if len(names) < 2 or not all(names):
        raise click.UsageError("--try takes two or more agents, as in --try claude,codex:MODEL.")
    slug, *more = arguments.each_or_all(given["project"])
    if alone or more or given["new"] is None or given["cli"] or given["model"] or given["resume"]:
        raise click.UsageError(
            '--try goes with --new "task" in one project, and names each CLI and model itself.\n'
            "Leave out ITEM, --cli, --model, --resume, --from and --in-place."
        )
    request = starting.request(given | {"project": slug}, in_place=False)
    folder = projects.known(paths.state_dir()).get(request["project"])
    if folder and not git.nearest_checkout(folder):
        raise Refusal(
            f"{request['project']} is not a git repo, so attempts could not be kept apart."
        )
    found: list[dict[str, Any]] = []
    for name in names:
        cli, _, model = name.partition(":")
        starting.check_cli(cli, given["budget"])
        options = request["options"] | {"cli": cli, "model": model or None}
        spawn = request | {"options": options, "after": given["after"]}
        found.append({"name": name, "spawn": spawn, "sibling_of": 0 if found else None})
    return found
