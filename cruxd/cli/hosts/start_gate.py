"""`pause`, `unpause` and `reconcile`."""

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.hosts import routes
from cruxd.protocol.runs.routes import RECONCILE

_host = click.option("--host", metavar="NAME", help="Apply it only to this host.")


@click.command()
@_host
@arguments.as_json
def pause(host: str | None, as_json: bool) -> None:
    """Start no more queued runs. Running ones go on."""
    reply = api.ask(routes.PAUSE, paused=True, host=host, wait=3)
    output.emit(as_json, reply, f"Paused on {', '.join(reply['hosts'])}. `cruxd unpause` lifts it.")


@click.command()
@_host
@arguments.as_json
def unpause(host: str | None, as_json: bool) -> None:
    """Let queued runs start again, whatever held them. A drained host stays drained."""
    reply = api.ask(routes.PAUSE, paused=False, host=host, wait=3)
    ready = ", ".join(name for name in reply["hosts"] if name not in reply["drained"])
    lines = [f"Runs may start on {ready}."] if ready else []
    lines += [f"{name} stays drained until `cruxd hosts undrain`." for name in reply["drained"]]
    output.emit(as_json, reply, "\n".join(lines))


@click.command()
@arguments.dry_run
@arguments.as_json
def reconcile(dry_run: bool, as_json: bool) -> None:
    """Look now for workers that have been silent too long, and flag them."""
    flagged = api.ask(RECONCILE, dry_run=dry_run)
    rows = [
        (f"#{f['item']}", f["run"], f["silent_minutes"], ", ".join(f["actions"])) for f in flagged
    ]
    header = ("THREAD", "RUN", "SILENT MINUTES", "WOULD" if dry_run else "DID")
    output.emit(as_json, flagged, output.table(header, rows, "No worker is silent."))
