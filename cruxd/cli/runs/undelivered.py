"""Outcomes that wait on this machine because the server cannot take them."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from cruxd.cli.common import api, output
from cruxd.protocol.runs import routes
from cruxd.system import paths
from cruxd.system.errors import Refusal

_LATE = 5  # An outcome that is still here after this many seconds is not merely on its way.


def waiting(state: Path) -> list[str]:
    """A line for each outcome. This is on the path of `ps`, so it imports no model."""
    lines, folder = [], f"{state}/runs/open"
    for run in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        with suppress(OSError, ValueError, KeyError), open(f"{folder}/{run}/outcome.json") as file:
            if time.time() - os.fstat(file.fileno()).st_mtime > _LATE:
                outcome = json.load(file)
                whose = f"#{outcome['item']}" if outcome.get("item") else f"run {run}"
                lines.append(f"{whose} {outcome['ending']}: {file.name}")
    return lines


def warn() -> None:
    if lines := waiting(paths.state_dir()):
        heading = "These outcomes are undelivered, and safe here. `cruxd doctor` says why."
        output.say("\n  ".join([heading, *lines]))


def reclaim(state: Path) -> dict[str, int]:
    """Posts each outcome whose run the server does not know. Returns each run's new thread."""
    from cruxd.host.runs.folder import open_runs
    from cruxd.protocol.runs import notes
    from cruxd.protocol.threads import routes as thread_routes

    moved = {}
    for folder in open_runs(state):
        spec, outcome = folder.spec(), folder.outcome()
        if not (spec and outcome) or is_known(spec.item, spec.run):
            continue
        # Without its old number the note gives no advice to resume a thread that is gone.
        note = notes.note(outcome.model_copy(update={"item": None}))
        title = f"Outcome of {f'#{spec.item}' if spec.item else spec.kind}, lost by the database"
        thread = api.ask(
            thread_routes.NEW_THREAD, project=spec.project or "lost", title=title, text=note
        )
        moved[spec.run] = thread["id"]
        folder.mark_delivered()
    return moved


def is_known(item: int | None, run: str) -> bool:
    if item is None:
        return any(row["run"] == run for row in api.ask(routes.PS))
    try:
        api.ask(routes.AWAIT, item=item, run=run)
    except Refusal as refusal:
        if refusal.code != "not_found":
            raise
        return False
    return True
