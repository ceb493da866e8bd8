"""`daemon` and `server`."""

import click

from cruxd.cli.common import arguments, output
from cruxd.protocol.wire import remote_url
from cruxd.system import identity, paths
from cruxd.system.errors import Refusal


@click.command()
@click.option("--stop", is_flag=True, help="Stop the running daemon. Workers go on.")
@click.option("--restart", is_flag=True, help="Restart it in the background. Workers go on.")
@click.option(
    "--idle-exit", type=arguments.DURATION, help="Exit after this long with nothing to do."
)
def daemon(stop: bool, restart: bool, idle_exit: float | None) -> None:
    """Run the daemon in the foreground. Other commands start it for you.

    It runs this machine's workers. Unless CRUX_API_URL is set, it is also the server, which keeps
    the threads and the queue.
    """
    if not (stop or restart):
        from cruxd.daemon import run_daemon

        return run_daemon(idle_exit)
    from cruxd.cli.common.ondemand import ensure_daemon, stop_daemon

    state = paths.state_dir()
    alone = not identity.holder(state, "daemon") and identity.holder(state, "server")
    if alone and not remote_url():
        raise Refusal(
            f"What runs here is `cruxd server` (pid {alone.pid}), and no daemon.\n"
            "Stop or restart it where it was started; as a service, it is the unit cruxd-server."
        )
    if restart:
        from cruxd.config import load_config

        load_config()  # the old daemon is better than none
    stopped = stop_daemon()
    if restart:
        ensure_daemon()
        return output.say("The daemon has restarted, and adopted any workers.")
    return output.say("Stopped. Any workers go on." if stopped else "No daemon was running.")


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Also serve TCP, where a token is needed.")
@click.option("--database", metavar="PATH|URL", help="A SQLite file, or a postgresql:// URL.")
def server(listen: str | None, database: str | None) -> None:
    """Run only the server, for workers on other machines."""
    from cruxd.daemon import run_server

    run_server(listen, database)
