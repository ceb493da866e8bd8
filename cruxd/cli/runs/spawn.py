"""`spawn`: queue one run, or a folder of them."""

import time
import zlib
from collections.abc import Iterable
from typing import Any

import click

from cruxd import __version__
from cruxd.cli.common import api, arguments, output
from cruxd.cli.runs import siblings, starting
from cruxd.cli.sandbox import availability
from cruxd.host.setup import projects
from cruxd.protocol.forges.routes import SPAWN_ISSUE
from cruxd.protocol.runs import routes
from cruxd.protocol.wire import remote_url
from cruxd.system import files, paths
from cruxd.system.errors import Refusal
from cruxd.system.toml import read_toml


def _moment(text: str) -> float:
    from cruxd.system.clock_times import parse_moment

    return parse_moment(text, time.time())


@click.command()
@starting.options
@arguments.each_project
@click.option(
    "--after",
    type=arguments.ITEM,
    multiple=True,
    help="Wait until this thread has reported, and build on it. It may be repeated.",
)
@click.option(
    "--at", type=_moment, metavar="TIME", help="Start no sooner than this time, such as 23:00."
)
@click.option(
    "--from", "folder", metavar="DIR", help="Start a thread for each .md or .txt file in DIR."
)
@click.option(
    "--issue", metavar="NUMBER", help="Start a thread for this issue. Its URL also works."
)
@click.option(
    "--again", is_flag=True, help="With --from, also queue files that already have an open thread."
)
@click.option(
    "--try",
    "attempts",
    metavar="CLI[:MODEL],…",
    help="Give the task to each of these, in a thread of its own. Merging one drops the others.",
)
@click.option("--review", is_flag=True, help="Have a separate reviewer read the work.")
@click.option("--in-place", is_flag=True, help="Work in the project's checkout, not a worktree.")
def spawn(
    folder: str | None,
    issue: str | None,
    again: bool,
    attempts: str | None,
    in_place: bool,
    **given: Any,
) -> None:
    """Queue a task for an agent, and return at once.

    Give a new task with --new, or the number of an existing thread as ITEM. In a git repo, the
    agent works in the thread's own worktree, on the branch crux/ITEM.
    """
    if issue is not None:
        others = (given["new"], given["project"][1:], folder, again, attempts)
        if given["item"] is not None or any(others):
            raise click.UsageError(
                "--issue makes one thread; leave out ITEM, --new, --from and --try."
            )
        # The server fills in the task, once a host has read the issue.
        tasks = _one_for_each_project(given | {"new": "the issue"}, in_place)
    elif attempts is not None:
        tasks = siblings.tasks(attempts, given, alone=bool(folder or again or in_place))
    elif folder:
        if given["item"] is not None or given["new"] or given["brief"]:
            raise click.UsageError(
                "--from makes its own threads; leave out ITEM, --new and --brief."
            )
        from cruxd.cli.runs import folders

        tasks = folders.tasks_in(paths.typed(folder), given, in_place=in_place)
    elif again:
        raise click.UsageError("--again goes with --from.")
    else:
        tasks = _one_for_each_project(given, in_place)
    if not arguments.in_run():
        check_setup(dict.fromkeys(task["spawn"]["project"] for task in tasks))
    if issue is not None:
        fields = tasks[0]["spawn"] | {"new": None, "issue": issue} | api.errand(120)
        queued = api.ask(SPAWN_ISSUE, **fields)
        return output.emit(given["as_json"], queued, _queued(queued))
    if not (folder or tasks[1:]):
        run = api.ask(routes.SPAWN, **tasks[0]["spawn"])
        output.emit(given["as_json"], run, _queued(run))
        return output.tip("`cruxd ps` shows it at work, and `cruxd digest` what came of it.")
    batch = api.ask(routes.SPAWN_MANY, tasks=tasks, again=again, actor=given["actor"])
    lines = [f"{_queued(run)} ({run['name']})" for run in batch["queued"]]
    skips = [
        f"Skipped {t['name']}: it is unchanged, and #{t['item']} is open." for t in batch["skipped"]
    ]
    skips += ["--again queues them all."] * bool(skips)
    if given["as_json"] and skips:
        output.say("\n".join(skips))
    return output.emit(given["as_json"], batch["queued"], "\n".join([*lines, *skips]))


def _queued(run: routes.Queued) -> str:
    return f"#{run['item']} queued as run {run['run']}."


def _one_for_each_project(given: dict[str, Any], in_place: bool) -> list[dict[str, Any]]:
    slugs = arguments.each_or_all(given["project"])
    if slugs[1:] and given["new"] == "-":  # Standard input can be read only once.
        given = given | {"new": arguments.read_file("-")}
    requests = [starting.request(given | {"project": slug}, in_place=in_place) for slug in slugs]
    return [{"name": r["project"], "spawn": r | {"after": given["after"]}} for r in requests]


def _checked_config() -> dict[str, Any]:
    """Validating it doubles the command's time, so that is done once for each edit."""
    config, passed = read_toml(paths.config_file()), paths.writable_state_dir() / "config.passed"
    mark = b"%d" % zlib.crc32(f"{__version__} {config!a}".encode())
    if not (passed.exists() and passed.read_bytes() == mark):
        from cruxd.config import load_config

        load_config()
        files.write(passed, mark)
    return config


def check_setup(slugs: Iterable[str]) -> None:
    """Refuses a broken configuration, and warns of what would spoil a night's work."""
    config = _checked_config()
    for project in slugs:
        _check_project(project, config)
    if not (config.get("push", {}).get("urls") or remote_url()):
        output.say_once(
            "Warning: nobody will be pushed if a run dies or needs you. "
            "`cruxd init --push ntfy` sets that up."
        )


def _check_project(project: str, config: dict[str, Any]) -> None:
    if repo := projects.known(paths.state_dir()).get(project):
        if not (repo.is_dir() or remote_url()):
            raise Refusal(
                f"The folder of {project}, {repo}, is gone.\n"
                f"Restore it, or run `cruxd init --project {project}` in its new home."
            )
        if not remote_url():
            availability.require(config, project)
        if not config.get("projects", {}).get(project, {}).get("test"):
            output.say_once(f"Warning: {project} has no test command. `cruxd init` sets one.")
    elif not remote_url():
        output.say(f"Warning: the run waits until {project} has a folder. Run `cruxd init` in it.")
