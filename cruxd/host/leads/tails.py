"""Finds this installation's `crux tail` processes in the process table."""

import os
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from cruxd.host.setup import projects
from cruxd.protocol.wire import remote_url
from cruxd.system import identity
from cruxd.system.errors import Refusal


class LocalTail(NamedTuple):
    pid: int
    project: str | None
    actor: str | None
    variables: frozenset[str]  # the names in its environment


def arguments(argv: list[str]) -> list[str] | None:
    """What follows `tail`, if this is cruxd itself and not a wrapper that merely names it."""
    if argv and re.match(r"python|pypy", os.path.basename(argv[0])):
        argv = argv[1:]
        while argv and argv[0].startswith("-"):
            argv = argv[1:]
    is_tail = argv[1:2] == ["tail"] and os.path.basename(argv[0]) in ("crux", "cruxd")
    return argv[2:] if is_tail else None


def running(state: Path) -> list[LocalTail]:
    found, parents = [], {}
    for process in psutil.process_iter(["cmdline", "ppid"]):
        if (given := arguments(process.info["cmdline"] or [])) is None:
            continue
        with suppress(psutil.Error, OSError, Refusal):  # it has ended, or is another user's
            if _uses(environ := process.environ(), state):
                project = _option(given, "--project") or projects.find(state, Path(process.cwd()))
                actor = _option(given, "--actor")
                screen = os.readlink(f"/proc/{process.pid}/fd/1") == process.terminal()
                if screen and not actor:  # A person is watching, and no agent reads it.
                    continue
                found.append(LocalTail(process.pid, project, actor, frozenset(environ)))
                parents[process.pid] = process.info["ppid"]
    # A tail's child looks like a tail between its fork and its exec, so children are left out.
    return [tail for tail in found if parents[tail.pid] not in parents]


def _uses(environ: dict[str, str], state: Path) -> bool:
    """Whether a tail uses our state folder and server. The server tells us of any others."""
    if host := environ.get("CRUX_HOST"):  # It is in an exec lead's sandbox, which knows of neither.
        return host == identity.folder_id(state)
    base = environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.join(environ.get("HOME") or Path.home(), ".local/state")
    return remote_url(environ) == remote_url() and Path(base, "crux").samefile(state)


def _option(given: list[str], name: str) -> str | None:
    words = [part for word in given for part in word.split("=", 1)]
    values = [value for word, value in pairwise(words) if word == name]
    return values[-1] if values else None
