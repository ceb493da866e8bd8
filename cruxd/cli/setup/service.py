"""`service install` and `service uninstall`."""

import os
import sys
from pathlib import Path

import click

from cruxd.cli.common import output
from cruxd.cli.common.ondemand import stop_daemon
from cruxd.protocol import wire
from cruxd.system import identity, paths
from cruxd.system.errors import Refusal
from cruxd.system.linux import units

# These variables belong to the login that installs the service, and go stale when it ends.
_OF_THE_SESSION = (
    *("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "TMPDIR"),
    *("XDG_RUNTIME_DIR", "XDG_SESSION_", "XDG_SEAT", "XDG_VTNR"),
)

_server = click.option(
    "--server", is_flag=True, help="Act on the server's service, not the daemon's."
)


@click.group()
def service() -> None:
    """Run the daemon, or the server alone, as a systemd user service."""


@service.command()
@_server
@click.option("--listen", metavar="HOST:PORT", help="With --server, the TCP address to serve on.")
def install(server: bool, listen: str | None) -> None:
    """Write the unit, enable it and start it. Workers go on.

    The service keeps this shell's PATH, XDG folders, CRUX_API_URL, CRUX_API_TOKEN and the
    variables named in pass_env. Run this again when one of them changes.
    """
    if listen and not server:
        raise click.UsageError("--listen goes with --server. For the daemon, set server.listen.")
    unit, state = units.SERVER if server else units.DAEMON, paths.writable_state_dir()
    role = ["server", *([f"--listen={listen}"] if listen else [])] if server else ["daemon"]
    text = unit.text([sys.executable, "-P", "-m", "cruxd", *role])
    environment = _environment(server)
    _refuse_second_server(state, server)
    try:
        units.systemctl("show", "--property=Version")
    except Refusal as refusal:
        raise Refusal(
            f"There is no systemd user manager to install into ({refusal}).\n"
            "Log in as this user, not through su; or run `cruxd daemon` under another supervisor."
        ) from None

    unit.write(text, environment, state)
    units.systemctl("enable", str(unit.file))  # by path: the manager may look in other folders
    if not server or identity.holder(state, "daemon") == identity.holder(state, "server"):
        stop_daemon()
    if not unit.ask("restart"):
        unit.ask("stop")
        raise Refusal(
            f"{unit.file.name} is installed, but did not start.\n"
            f"`{_journal(unit)} -p err -n 5` says why. Then run this again."
        )
    output.say(f"{unit.file.name} is running. `{_journal(unit)} -f` follows it.")
    if not units.lingers():
        output.say(
            "Warning: it and its workers stop when you log out, and it will not start at boot.\n"
            f"Run `loginctl enable-linger {units.user()}`."
        )


@service.command()
@_server
def uninstall(server: bool) -> None:
    """Stop the service and remove its unit. Workers, threads and configuration stay."""
    unit = units.SERVER if server else units.DAEMON
    if not unit.file.exists():
        return output.say(f"{unit.file.name} is not installed.")
    unit.ask("stop")  # first: disabling unlinks a unit that is outside the manager's folders
    units.systemctl("disable", unit.file.name)
    unit.file.unlink(missing_ok=True)
    unit.environment_file.unlink(missing_ok=True)
    units.systemctl("daemon-reload")
    return output.say(f"{unit.file.name} is removed. Commands start the daemon when they need it.")


def _environment(server: bool) -> dict[str, str]:
    from cruxd.config import Worker, load_config
    from cruxd.host.runs.starting.environment import of_daemon

    config = load_config()
    basics = of_daemon(os.environ, Worker())
    kept = {name: value for name, value in basics.items() if not name.startswith(_OF_THE_SESSION)}
    named = {name for name in os.environ if name.startswith(("CRUX_WORKER_SILENCE_", "PG"))}
    if not server:
        named |= {name for w in (config.worker, *config.projects.values()) for name in w.pass_env}
        named |= {p.forge_token for p in config.projects.values() if p.forge_token}
        named |= {"CRUX_API_TOKEN"} if wire.remote_url() else set()
    if unset := sorted(named - os.environ.keys()):
        output.say(f"Warning: not set in this shell, so not in the service: {', '.join(unset)}.")
    return kept | {name: os.environ[name] for name in named if name in os.environ}


def _refuse_second_server(state: Path, server: bool) -> None:
    """A state folder has one server, so two services that each want to be it would take turns."""
    serving = identity.holder(state, "server")
    embedded = serving and serving == identity.holder(state, "daemon")
    if server and embedded and units.DAEMON.serves(state):
        raise Refusal(
            f"The installed daemon is already the server of {state}.\n"
            "Run `cruxd service uninstall` first."
        )
    alone = (serving and not embedded) or units.SERVER.serves(state)
    if alone and not server and not wire.remote_url():
        raise Refusal(
            f"`cruxd server` is already the server of {state}.\n"
            "Set CRUX_API_URL and CRUX_API_TOKEN, to install the daemon as a host of it."
        )


def _journal(unit: units.Unit) -> str:
    return units.journal_command(unit) or "sudo journalctl -t cruxd"
