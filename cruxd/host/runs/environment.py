"""A worker's environment: what it inherits, and from whom."""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cruxd.config import Worker
from cruxd.system import files
from cruxd.system.linux import systemd

# Matched as prefixes.
_ENCLOSING_RUN = (
    *("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION", "CLAUDE_CODE_SSE_PORT"),
    *("CLAUDE_CODE_CHILD_", "CLAUDE_CODE_EXECPATH", "CLAUDE_CODE_MESSAGING_", "CLAUDE_PID"),
    *("CLAUDE_AGENT_SDK_VERSION", "CLAUDE_EFFORT", "CLAUDE_CODE_PERSONS_", "AI_AGENT"),
    *("CLAUDE_CODE_STARTER_", "CRUX_ITEM", "CRUX_RUN"),
)
_NEVER = (*_ENCLOSING_RUN, *systemd.OWN_VARIABLES, "CRUX_API_TOKEN")
_BASIC_PREFIXES = ("LC_", "XDG_")
_BASICS = {
    *("HOME", "USER", "LOGNAME", "SHELL", "PATH", "TMPDIR", "TZ", "LANG", "LANGUAGE"),
    *("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "CLAUDE_CONFIG_DIR", "CRUX_API_URL"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),  # a proxy is no use without them
    *(f"{scheme}_proxy" for scheme in ("http", "https", "all", "no")),
    *(f"{scheme}_PROXY" for scheme in ("HTTP", "HTTPS", "ALL", "NO")),
}
_CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


def of_caller(environ: Mapping[str, str], worker: Worker) -> dict[str, str]:
    """For a foreground worker, which is the user's own act."""
    return {k: v for k, v in environ.items() if not k.startswith(_NEVER)} | worker.env


def of_daemon(environ: Mapping[str, str], worker: Worker) -> dict[str, str]:
    """The shell that happened to start the daemon must not decide who pays, or leak its secrets."""
    kept = {
        name: environ[name]
        for name in environ
        if name in _BASICS or name.startswith(_BASIC_PREFIXES) or name in worker.pass_env
    }
    if (venv := environ.get("VIRTUAL_ENV")) and "VIRTUAL_ENV" not in kept:
        folders = kept.get("PATH", os.defpath).split(":")
        kept["PATH"] = ":".join(folder for folder in folders if Path(folder) != Path(venv, "bin"))
    return of_caller(kept, worker)


def withheld(environ: Mapping[str, str], given: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(name for name in _CREDENTIALS if name in environ and name not in given)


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
