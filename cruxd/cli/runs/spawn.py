"""`spawn`: queue one run, or a folder of them."""

import re
import zlib
from pathlib import Path
from typing import Any

import click

from cruxd import __version__
from cruxd.cli.common import api, arguments, output
from cruxd.cli.runs import starting
from cruxd.host.setup import projects
from cruxd.protocol.runs import routes
from cruxd.protocol.wire import remote_url
from cruxd.system import files, paths
from cruxd.system.errors import Refusal
from cruxd.system.toml import read_toml


@click.command()
@starting.options
@click.option(
    "--after", type=arguments.ITEM, help="Wait until this thread has reported; build on it."
)
@click.option("--from", "folder", metavar="DIR", help="A new thread for each .md or .txt file.")
@click.option("--in-place", is_flag=True, help="Work in the project's checkout, not a worktree.")
def spawn(after: int | None, folder: str | None, in_place: bool, **given: Any) -> None:
    """Queue a worker for the daemon, and return.

    In a git repo it works in the thread's own worktree, on the branch crux/ITEM.
    """
    tasks = _briefs_in(paths.typed(folder), given) if folder else [{}]
    request = starting.request(given | tasks[0], in_place=in_place)
    if not arguments.in_run():
        _check_setup(request["project"])
    queued = []
    for task in tasks:
        queued.append(run := api.ask(routes.SPAWN, after=after, **request | task))
        if not given["as_json"]:
            output.out(f"#{run['item']} queued as run {run['run']}.")
    if given["as_json"]:
        output.emit(True, queued if folder else queued[0], "")


def _briefs_in(folder: Path, given: dict[str, Any]) -> list[dict[str, Any]]:
    """Reads them all first, so that one bad file does not leave half of them queued."""
    if given["item"] is not None or given["new"] or given["brief"]:
        raise click.UsageError("--from makes its own threads; leave out ITEM, --new and --brief.")
    found = [path for path in sorted(folder.glob("[!.]*"), key=_by_number) if path.is_file()]
    briefs = [path for path in found if path.suffix.lower() in (".md", ".markdown", ".txt")]
    if not briefs:
        raise Refusal(f"{folder} is not a folder with .md or .txt files in it.")
    if others := [path.name for path in found if path not in briefs]:
        output.say(f"Left out, as they are not .md or .txt: {', '.join(others)}")
    return [
        {"new": arguments.read_file(str(path)), "title": given["title"] or path.stem}
        for path in briefs
    ]


def _by_number(path: Path) -> str:
    """So that 9-x.md comes before 10-y.md."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name)


def _checked_config() -> dict[str, Any]:
    """Validating it doubles the command's time, so that is done once for each edit."""
    config, passed = read_toml(paths.config_file()), paths.writable_state_dir() / "config.passed"
    mark = b"%d" % zlib.crc32(f"{__version__} {config!a}".encode())
    if not (passed.exists() and passed.read_bytes() == mark):
        from cruxd.config import load_config

        load_config()
        files.write(passed, mark)
    return config


def _check_setup(project: str) -> None:
    """Refuses a broken configuration, and warns of what would spoil a night's work."""
    config = _checked_config()
    if repo := projects.known(paths.state_dir()).get(project):
        if not (repo.is_dir() or remote_url()):
            raise Refusal(
                f"The folder of {project}, {repo}, is gone.\n"
                f"Restore it, or run `cruxd init --project {project}` in its new home."
            )
        if not config.get("projects", {}).get(project, {}).get("test"):
            output.say(f"Warning: {project} has no test command. `cruxd init` sets one.")
    elif not remote_url():
        output.say(f"Warning: the run waits until {project} has a folder. Run `cruxd init` in it.")
    if not (config.get("push", {}).get("urls") or remote_url()):
        output.say(
            "Warning: nobody will be pushed if it dies or needs you. `cruxd init` sets that."
        )
