"""Tells a warden how to lend an agent's login, and how to renew it outside the sandbox."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from cruxd.agents.footprint import StateFolder
from cruxd.system.sandbox.planting import is_planted, safe_search_path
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

    search = safe_search_path(env, writable)
    words = [shutil.which(program[0], path=search) or program[0], *program[1:]]
    if login.grant:
        renewer = [sys.executable, "-P", "-m", "cruxd.system.oauth"]
        renew = [*renewer, original, json.dumps(login.grant)]
    elif login.arguments and not any(is_planted(w, writable) for w in words if os.path.isfile(w)):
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
