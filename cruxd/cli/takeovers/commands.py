"""`takeover`: go on with a thread's conversation yourself."""

import os
import signal

import click

from cruxd.cli.common import api, arguments, output, waiting
from cruxd.protocol.takeovers import routes
from cruxd.system import identity, paths
from cruxd.system.errors import Refusal


@click.command()
@arguments.item
@arguments.actor
def takeover(item: int, actor: str | None) -> None:
    """Stop a thread's run, and open its conversation here.

    The session is in the thread's worktree, and in its sandbox. No run starts on the thread until
    you leave.
    """
    from cruxd.cli.common.ondemand import ensure_daemon
    from cruxd.config import load_config
    from cruxd.host.takeovers import sessions
    from cruxd.system.linux.processes import Process

    if arguments.in_run():
        raise Refusal("Only a person can take a thread over.", "forbidden")
    state, config, asking = paths.writable_state_dir(), load_config(), api.errand()
    ensure_daemon()  # The daemon is what gives the thread back.
    taken = waiting.until(
        routes.TAKE_OVER,
        lambda reply: reply["conversation"],
        f"#{item} stopping its worker",
        item=item,
        actor=actor,
        host=identity.folder_id(state),
        process=Process.of_child(os.getpid()),
        **asking,
    )
    assert taken["conversation"]
    command = sessions.command(state, config, item, str(asking["errand"]), taken["conversation"])
    output.say(f"#{item} is yours until you leave. `cruxd say {item} TEXT` then sets it going.")
    # This process becomes the session, so the hold lasts for exactly as long as that does.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.chdir(command.cwd)
    os.execvpe(command.argv[0], list(command.argv), command.env)
