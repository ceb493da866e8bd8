"""`supervise`: run one worker in the foreground."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.common.ondemand import ensure_daemon, revive_daemon
from cruxd.cli.runs import starting
from cruxd.cli.runs.commands import await_outcome
from cruxd.host.setup import projects
from cruxd.protocol.accounts.routes import SETTINGS
from cruxd.protocol.wire import remote_url
from cruxd.system import git, identity, paths
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.text import legible

_NARROW = "this run has no sandbox. It may run only crux, git add, git commit and the tests."


@click.command()
@starting.options
@arguments.project
@click.option("--worktree", is_flag=True, help="Work in the thread's own worktree, not right here.")
def supervise(worktree: bool, **given: Any) -> int:
    """Run a worker here and now, and print its outcome.

    The worker edits the current checkout, unless you pass --worktree. Ctrl-C cancels the run, and
    if this command is killed, the daemon takes the run over. If the thread already has an open run,
    this only waits for that one.
    """
    import anyio

    from cruxd import logs
    from cruxd.config import load_config
    from cruxd.host.offering import host_name
    from cruxd.host.runs import foreground
    from cruxd.host.sandbox import confining
    from cruxd.protocol.hosts.polling import Supervise, Supervised
    from cruxd.protocol.runs import notes
    from cruxd.system.sandbox import bubblewrap

    logs.configure(logging.ERROR, readable=True)
    state, config = paths.writable_state_dir(), load_config()
    checkout = git.nearest_checkout(Path.cwd())
    request = starting.request(given, in_place=not worktree) | {
        "host": identity.folder_id(state),
        "host_name": host_name(config),
    }
    if not checkout and config.project(str(request["project"])).take_turns:
        checkout = Path.cwd()
    request["checkout"] = checkout and legible(str(checkout))
    request["project_cli"] = cli = config.project(str(request["project"])).cli
    config.agent(given["cli"] or cli)  # This refuses a name that is unknown.
    if remote_url() and not identity.holder(state, "daemon"):
        api.ask(SETTINGS)  # Try the token first, as a daemon would keep a mistyped one.
    repo = projects.known(state, config.repos()).get(str(request["project"])) if worktree else None
    if repo and not git.nearest_checkout(repo):
        raise Refusal(f"{repo} is not a git repo, so it has no worktrees. Leave out --worktree.")
    if config.project(str(request["project"])).sandbox:
        if trouble := bubblewrap.trouble():
            output.say(f"Warning: {_NARROW}\n{trouble}")
        elif not worktree and request["item"] is None:
            confining.refuse_if_all_of_home(Path.cwd(), Path.home())
    ensure_daemon()
    if not identity.holder(state, "daemon"):
        output.say("Warning: only a server runs here. If this is killed, nothing adopts the run.")

    with ExitStack() as display:

        def open_run(run: str) -> Supervised:
            opened = api.ask(Supervise.route, run=run, **request)
            if not opened.assignment:
                output.say(f"#{opened.item} has an open run, {opened.run}. Following that.")
                return opened
            if opened.warning:
                output.say(f"Warning: {opened.warning}")
            output.say(f"#{opened.item} started as run {run}.")
            display.enter_context(output.waiting(f"#{opened.item} worker alive; Ctrl-C cancels"))
            return opened

        opened, outcome, trouble = anyio.run(
            foreground.supervise,
            *(state, config, open_run, revive_daemon),
            backend_options={"use_uvloop": True},
        )
    if trouble and not outcome:
        output.say(f"{trouble}\nThe daemon has the run now, and will end it once that is fixed.")
    if not (outcome and trouble):
        try:
            return output.outcome(given["as_json"], await_outcome(opened.item, opened.run))
        except Unreachable:
            if not outcome:
                raise
    # Fall back on this host's copy of the outcome, which does not know of the thread's open needs.
    status = output.outcome(given["as_json"], notes.with_note(outcome))
    if trouble:
        output.say(f"{trouble}\nThe outcome is saved, and will be delivered.")
    return 5 if trouble else status
