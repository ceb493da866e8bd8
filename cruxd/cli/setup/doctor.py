"""`doctor`: a check of the set-up."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from cruxd.cli.common import api, arguments, output
from cruxd.cli.common.ondemand import ensure_daemon
from cruxd.cli.setup import database_checks
from cruxd.config import Config, check_gate_files, load_config
from cruxd.host.forges.doctor import of_forges
from cruxd.host.sandbox import doctor as sandbox
from cruxd.host.setup.doctor import Check, of_workers
from cruxd.protocol.accounts import routes
from cruxd.protocol.hosts.routes import HOSTS
from cruxd.protocol.wire import remote_url
from cruxd.system import identity, paths
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.linux import cgroups, units
from cruxd.system.notify import understood


@click.command()
@arguments.as_json
def doctor(as_json: bool) -> int:
    """Check the set-up, and what a worker will really get.

    It calls no model and sends no push. The exit status is 2 if a check fails.
    """
    with output.waiting("Checking"):
        checks = list(_checks())
    healthy = all(check.status != "fail" for check in checks)
    width, lines = max(len(check.name) for check in checks), []
    for name, status, detail, fix in checks:
        lines.append(f"{'FAIL' if status == 'fail' else status:<4}  {name:<{width}}  {detail}")
        lines += [" " * (width + 8) + fix] if fix else []
    value = {"ok": healthy, "checks": [check._asdict() for check in checks]}
    output.emit(as_json, value, "\n".join(lines))
    return 0 if healthy else 2


def _failed(name: str, error: Exception) -> Check:
    detail, _, fix = str(error).partition("\n")
    return Check(name, "fail", detail, fix or None)


def _checks() -> Iterator[Check]:
    try:
        state, config, url = paths.writable_state_dir(), load_config(), remote_url()
        check_gate_files()
    except Refusal as refusal:
        yield _failed("config", refusal)
        return
    file = paths.config_file()
    yield Check("config", "ok", str(file) if file.exists() else f"the defaults; no {file}")
    try:
        api.ask(routes.SETTINGS)
        yield Check("server", "ok", f"{url or 'the local socket'} answers")
        yield _push(config)
    except (Refusal, Unreachable) as trouble:
        yield _failed("server", trouble)
    yield from database_checks.of_file(config)
    yield from database_checks.of_runs(state)
    yield _witness(config)
    yield from _daemon(state, config)
    daemon_env = identity.daemon_environment(state) or os.environ
    yield from of_workers(state, config, daemon_env, _logged_out(state))
    yield from of_forges(state, config, daemon_env)
    yield from sandbox.checks(state, config, daemon_env)
    yield _disk(state)


def _logged_out(state: Path) -> list[str]:
    with suppress(Refusal, Unreachable):  # The check of the server has reported that already.
        ours = identity.folder_id(state)
        return [cli for host in api.ask(HOSTS) if host["id"] == ours for cli in host["logged_out"]]
    return []


def _push(config: Config) -> Check:
    if remote_url():
        return Check("push", "note", "the server sends pushes; this machine's [push] is not used")
    for number, url in enumerate(config.push.urls, 1):
        if not understood(url):
            fix = "Correct it in push.urls; ntfy://topic is one."
            return Check("push", "fail", f"target {number} is not an Apprise URL", fix)
    if count := len(config.push.urls) + api.ask(routes.ACCOUNTS)[0]["push_targets"]:
        return Check("push", "ok", f"targets: {count}")
    fix = "Run `cruxd init`, or set push.urls."
    return Check("push", "warn", "nobody is told when a worker dies or needs you", fix)


def _witness(config: Config) -> Check:
    if config.push.heartbeat:
        return Check("witness", "ok", "the daemon calls push.heartbeat each minute")
    detail = "the server must be on another machine to notice that this one has died"
    if remote_url():
        return Check("witness", "note", detail)
    fix = "To hear of a power cut, set push.heartbeat, or run `cruxd server` on another machine."
    return Check("witness", "note", "the server is on this machine, and dies with it", fix)


def _daemon(state: Path, config: Config) -> Iterator[Check]:
    if not (daemon := identity.holder(state, "daemon")):
        fix = "Run `cruxd service install`, or `cruxd daemon`."
        yield Check("daemon", "warn", "none is running, so this machine takes no queued work", fix)
        return
    try:
        ensure_daemon()
        yield from _daemons_token(identity.daemon_environment(state).get("CRUX_API_TOKEN", ""))
    except Refusal as refusal:
        yield _failed("daemon", refusal)
    group = cgroups.of_process(daemon.pid)
    if managed := group.endswith(f"/{units.DAEMON.file.name}"):
        yield Check("daemon", "ok", f"pid {daemon.pid}, under systemd")
        yield _journal()
        yield _lingering()
    else:
        detail = f"pid {daemon.pid}, not a service: only your next command would restart it"
        yield Check("daemon", "warn", detail, "Run `cruxd service install`.")
    if any(worker.memory_max for worker in (config.worker, *config.projects.values())):
        yield _memory_max(cgroups.folder(group) if managed else None)


def _lingering() -> Check:
    if units.lingers():
        return Check("lingering", "ok", "it starts at boot, and outlasts your logout")
    fix = f"Run `loginctl enable-linger {units.user()}`."
    return Check("lingering", "warn", "it and its workers stop when you log out", fix)


def _journal() -> Check:
    if command := units.journal_command(units.DAEMON):
        return Check("journal", "ok", f"`{command} -f` follows the daemon's log")
    fix = "Run `sudo journalctl -t cruxd`, or have the journal kept: `sudo mkdir /var/log/journal`."
    return Check("journal", "warn", "your user cannot read the daemon's log", fix)


def _daemons_token(token: str) -> Iterator[Check]:
    """A daemon keeps the token that it was started with, which may since have been revoked."""
    if not remote_url() or token == (ours := os.environ.get("CRUX_API_TOKEN", "")):
        return
    os.environ["CRUX_API_TOKEN"] = token
    try:
        with suppress(Unreachable):  # The check of the server has reported that already.
            api.ask(routes.SETTINGS)
    except Refusal:
        fix = "With a good CRUX_API_TOKEN, run `cruxd daemon --restart` or `cruxd service install`."
        yield Check("token", "fail", "the server refuses the daemon's token", fix)
    finally:
        os.environ["CRUX_API_TOKEN"] = ours


def _memory_max(group: Path | None) -> Check:
    if group and (group / "memory.max").exists():
        return Check("memory_max", "ok", "each run's scope is capped")
    fix = "It needs the service, and cgroup v2 with the memory controller given to your user."
    return Check("memory_max", "warn", "it is set, and nothing enforces it", fix)


def _disk(state: Path) -> Check:
    free = shutil.disk_usage(state).free / 2**30
    detail = f"{free:.1f} GiB free for {state}"
    if free >= 2:
        return Check("disk", "ok", detail)
    return Check("disk", "warn" if free >= 0.1 else "fail", detail, "`cruxd gc` may free some.")
