"""A worker's environment: what it inherits, and from whom."""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cruxd.agents.interface import Agent
from cruxd.agents.registry import AGENTS
from cruxd.config import Config, Worker
from cruxd.system import files
from cruxd.system.linux import systemd

# These prefixes mark the run or the session that the caller is in, which a new worker is not.
_NEVER = (
    *(prefix for agent in AGENTS.values() for prefix in agent.variables.of_session),
    *("CRUX_ITEM", "CRUX_RUN", "CRUX_API_TOKEN"),
    *systemd.OWN_VARIABLES,
)
_READ_BY_GH = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_BASIC_PREFIXES = ("LC_", "XDG_")
_BASICS = {
    *("HOME", "USER", "LOGNAME", "SHELL", "PATH", "TMPDIR", "TZ", "LANG", "LANGUAGE"),
    *("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "CRUX_API_URL"),
    *(name for agent in AGENTS.values() for name in agent.variables.of_settings),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),  # a proxy is no use without them
    *(f"{scheme}_proxy" for scheme in ("http", "https", "all", "no")),
    *(f"{scheme}_PROXY" for scheme in ("HTTP", "HTTPS", "ALL", "NO")),
}


def without_forge_tokens(
    environ: Mapping[str, str], config: Config, worker: Worker
) -> dict[str, str]:
    """No worker gets the token of any project's forge, unless its `pass_env` names it."""
    tokens = {project.forge_token for project in config.projects.values()}
    if any(p.forge == "github" and not p.forge_token for p in config.projects.values()):
        tokens.update(_READ_BY_GH)
    return {k: v for k, v in environ.items() if k not in tokens or k in worker.pass_env}


def of_caller(environ: Mapping[str, str], config: Config, worker: Worker) -> dict[str, str]:
    """What the user starts by hand is their own act, so it inherits nearly all of their shell."""
    return _for_new_session(without_forge_tokens(environ, config, worker), worker)


def _for_new_session(environ: Mapping[str, str], worker: Worker) -> dict[str, str]:
    return {k: v for k, v in environ.items() if not k.startswith(_NEVER)} | worker.env


def of_daemon(environ: Mapping[str, str], worker: Worker) -> dict[str, str]:
    """The shell that happened to start the daemon must not decide who pays, or leak its secrets."""
    kept = {
        name: environ[name]
        for name in environ
        if name in _BASICS or name.startswith(_BASIC_PREFIXES) or name in worker.pass_env
    }
    for names in (agent.variables for agent in AGENTS.values()):
        # Without its address, a gateway's token would be sent to the vendor.
        if any(name in kept and name not in worker.env for name in names.credentials):
            kept |= {name: environ[name] for name in names.with_credentials if name in environ}
    if (venv := environ.get("VIRTUAL_ENV")) and "VIRTUAL_ENV" not in kept:
        folders = kept.get("PATH", os.defpath).split(":")
        kept["PATH"] = ":".join(folder for folder in folders if Path(folder) != Path(venv, "bin"))
    return _for_new_session(kept, worker)


def withheld(agent: Agent, environ: Mapping[str, str], given: Mapping[str, str]) -> tuple[str, ...]:
    """The variables in `environ` that decide who pays, and that the worker was not given."""
    names = agent.variables
    found = [name for name in (*names.providers, *names.credentials) if environ.get(name)]
    if set(found) & set(names.providers):
        found += sorted(name for name in environ if name.startswith(names.with_provider))
    return tuple(name for name in dict.fromkeys(found) if name not in given)


def install_crux(state: Path) -> Path:
    """A folder for a worker's PATH that holds `crux`, and nothing else of our virtualenv."""
    folder = state / "bin"
    folder.mkdir(0o700, exist_ok=True)
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m cruxd "$@"\n'.encode()
    for name in ("crux", "cruxd"):
        with suppress(FileNotFoundError):
            if (folder / name).read_bytes() == script:
                continue
        files.publish(folder / name, script, mode=0o700)
    return folder
