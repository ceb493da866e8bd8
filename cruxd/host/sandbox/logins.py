"""Tells a warden how to lend an agent's login, and how to renew it outside the sandbox."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from cruxd.agents.footprint import StateFolder
from cruxd.system.sandbox import mounts
from cruxd.system.sandbox.warden.orders import Login

_PATIENCE = 90  # seconds


def orders(
    state: StateFolder,
    stand_in: Path,
    program: Sequence[str],
    env: Mapping[str, str],
    added: Sequence[str],
    writable: Sequence[Path],
) -> Login | None:
    """`program` starts the agent CLI. `added` names the variables that only the sandbox has."""
    if not (login := state.login):
        return None
    original = str(state.path / login.file)

    def is_planted(path: str) -> bool:
        """Whether the worker could have written it, so that it must never run outside."""
        forms = (os.path.normpath(path), os.path.realpath(path))
        return any(mounts.within(form, writable) for form in forms)

    folders = filter(os.path.isabs, env.get("PATH", os.defpath).split(":"))
    search = ":".join(folder for folder in folders if not is_planted(folder))
    words = [shutil.which(program[0], path=search) or program[0], *program[1:]]
    if login.grant:
        renew = [
            sys.executable,
            "-P",
            "-m",
            "cruxd.system.oauth",
            original,
            json.dumps(login.grant),
        ]
    elif login.arguments and not any(map(is_planted, filter(os.path.isfile, words))):
        renew = [*words, *login.arguments]
    else:
        renew = ["true"]
    # Without the run's marks, a renewal is not swept away if the run is stopped in the middle.
    unset = (f"-u{name}" for name in (*added, *(n for n in env if n.startswith("CRUX_"))))
    return Login(
        original=original,
        copy=str(stand_in / login.file),
        section=login.section,
        withheld=[list(keys) for keys in login.withheld],
        hosts=list(login.hosts),
        renew=["/usr/bin/env", *unset, f"PATH={search}", "timeout", str(_PATIENCE), *renew],
    )
