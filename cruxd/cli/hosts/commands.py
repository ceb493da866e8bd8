"""`hosts`: the machines that take work, and retiring one."""

import click

from cruxd.cli.common import api, arguments, output, waiting
from cruxd.protocol.hosts import routes
from cruxd.protocol.hosts.routes import ListedHost


@click.group(invoke_without_command=True)
@arguments.as_json
@click.pass_context
def hosts(context: click.Context, as_json: bool) -> None:
    """List the machines that take work, or drain or forget one."""
    if context.invoked_subcommand:
        return
    found = api.ask(routes.HOSTS)
    header = ("HOST", "ID", "STATE", "WORKERS", "SEEN", "PROJECTS")
    empty = "No host has connected yet. `cruxd daemon` makes a machine one."
    notes = [f"{host['name']}: {host['why']}" for host in found if host["why"]]
    table = output.table(header, [_row(host) for host in found], empty)
    output.emit(as_json, found, "\n".join([table, *notes]))


def _row(host: ListedHost) -> tuple[object, ...]:
    workers = f"{host['workers']}/{host['max_workers']}" if host["max_workers"] else host["workers"]
    seen, projects = output.ago(host["seen_at"]), ", ".join(host["projects"]) or None
    return host["name"], host["id"], host["state"], workers, seen, projects


@hosts.command()
@click.argument("name")
@click.option("--wait", is_flag=True, help="Return only when its runs have ended.")
@arguments.as_json
def drain(name: str, wait: bool, as_json: bool) -> None:
    """Give a host, by name or id, no more runs. Those it has go on."""
    api.ask(routes.DRAIN, drained=True, host=name, wait=3)
    found = api.ask(routes.HOSTS, host=name)
    if wait and not _idle(found):
        found = waiting.until(
            routes.HOSTS, _idle, "Waiting for its runs to end", host=name, wait=30
        )
    _show(as_json, found)


@hosts.command()
@click.argument("name")
@arguments.as_json
def undrain(name: str, as_json: bool) -> None:
    """Let a host take runs again."""
    api.ask(routes.DRAIN, drained=False, host=name, wait=3)
    _show(as_json, api.ask(routes.HOSTS, host=name))


@hosts.command()
@click.argument("name")
@arguments.as_json
def forget(name: str, as_json: bool) -> None:
    """Take a host that is gone for good off the list."""
    output.emit(as_json, api.ask(routes.FORGET_HOST, host=name), f"{name} is forgotten.")


def _idle(found: list[ListedHost]) -> bool:
    return not any(host["runs"] for host in found)


def _show(as_json: bool, found: list[ListedHost]) -> None:
    lines = (f"{host['name']} is {host['state']}. Open runs: {host['runs']}." for host in found)
    output.emit(as_json, found, "\n".join(lines))
