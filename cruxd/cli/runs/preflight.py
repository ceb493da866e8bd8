"""Checks the set-up as work is queued, while the user is still there to mend it."""

from collections.abc import Iterable

from cruxd.cli.common import output
from cruxd.cli.runs import settings
from cruxd.cli.sandbox import availability
from cruxd.host.setup import projects
from cruxd.protocol.wire import remote_url
from cruxd.system import paths
from cruxd.system.errors import Refusal


def check(slugs: Iterable[str]) -> None:
    """Refuses a broken configuration, and warns of what would spoil a night's work."""
    config = settings.checked()
    for project in slugs:
        _check_project(project)
    if not (config.get("push", {}).get("urls") or remote_url()):
        output.say_once(
            "Warning: nobody will be pushed if a run dies or needs you. "
            "`cruxd init --push ntfy` sets that up."
        )


def _check_project(project: str) -> None:
    if repo := projects.known(paths.state_dir()).get(project):
        if not (repo.is_dir() or remote_url()):
            raise Refusal(
                f"The folder of {project}, {repo}, is gone.\n"
                f"Restore it, or run `cruxd init --project {project}` in its new home."
            )
        table = settings.of_project(project)
        if table.get("sandbox", True) and not remote_url():
            availability.require()
        if not table.get("test"):
            output.say_once(f"Warning: {project} has no test command. `cruxd init` sets one.")
    elif not remote_url():
        output.say(f"Warning: the run waits until {project} has a folder. Run `cruxd init` in it.")
