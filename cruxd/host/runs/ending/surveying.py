"""Asks git what a run has done, and does not let its outcome wait long for the answer.

If git is slow, the outcome goes without it, and an empty file in the state folder's surveys/ says
that the facts are still owed. The daemon delivers them when they come, after any restart. The
file is made early in the wait, and its age tells a restarted daemon how much of that is left.
"""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog

from cruxd.contract.outcome import Outcome
from cruxd.host.branches import survey
from cruxd.host.places import worktree_path
from cruxd.host.runs.folder import NAME, RunFolder, Spec, open_runs_of
from cruxd.system import files, git
from cruxd.system.durations import what_is_left
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

log = structlog.get_logger()

Facts = dict[str, Any]  # some fields of an Outcome

_USUAL, _PATIENCE = 0.5, 8  # seconds
_UNKNOWN = "The state of its work could not be learned, so some of it may be unsaved."
_under_way: dict[str, Future[Facts]] = {}


def in_time(folder: RunFolder, spec: Spec) -> Facts:
    if not spec.workdir or spec.kind == "lead":
        return {}
    if not (spec.branch or git.nearest_checkout(Path(spec.workdir))):
        return {}
    answer: Future[Facts] = Future()
    threading.Thread(
        target=lambda: answer.set_result(_facts(folder.state, spec)), daemon=True
    ).start()
    mark = _mark(folder)
    if not (mark.exists() or wait([answer], _USUAL).done):
        mark.parent.mkdir(0o700, exist_ok=True)
        files.publish(mark, b"")
    with suppress(FileNotFoundError):
        waited = _USUAL + time.time() - mark.stat().st_mtime
        if not wait([answer], what_is_left(_PATIENCE, waited)).done:
            _under_way[spec.run] = answer
            return {"branch": spec.branch, "git_pending": True}
        mark.unlink()
    return answer.result(_PATIENCE)


def _facts(state: Path, spec: Spec) -> Facts:
    """A worktree's uncommitted work gets a snapshot. That in the user's own checkout does not."""
    assert spec.workdir
    try:
        if spec.branch and spec.project and spec.item:
            top = worktree_path(state, spec.project, spec.item).resolve()
            found = survey.of_worktree(top, spec.base, f"refs/crux/{spec.item}/{spec.run}")
            return vars(found) | {"branch": spec.branch}
        return vars(here) if (here := survey.in_place(Path(spec.workdir), spec.at)) else {}
    except Exception as error:  # a broken repo must not cost the run its outcome
        expected = isinstance(error, Refusal | OSError)
        about = {"item": spec.item, "run": spec.run, "error": str(error)}
        log.warning("survey_failed", **about, exc_info=not expected)
        return {"branch": spec.branch, "git_trouble": f"{_UNKNOWN} {one_line(str(error), 500)}"}


def _mark(folder: RunFolder) -> Path:
    return folder.state / "surveys" / folder.run


def owed(state: Path) -> list[RunFolder]:
    """The delivered runs whose facts have yet to follow."""
    folders = (RunFolder(state, path.name) for path in state.glob(f"surveys/{NAME}"))
    return [folder for folder in folders if folder.final_path.exists()]


def is_owed(folder: RunFolder) -> bool:
    return _mark(folder).exists()


def completed(folder: RunFolder) -> Outcome | None:
    """The run's outcome with the facts that it lacked. This blocks until git has answered."""
    spec, outcome = folder.spec(), folder.outcome()
    if not (spec and outcome):
        return None
    if answer := _under_way.get(folder.run):
        facts = answer.result()
    elif open_runs_of(folder.state, spec.item):
        facts = {"git_trouble": "The next run has begun, and its ending will cover this work too."}
    else:
        facts = _facts(folder.state, spec)
    return outcome.model_copy(update=facts | {"git_pending": False})


def settle(folder: RunFolder) -> None:
    _under_way.pop(folder.run, None)
    _mark(folder).unlink(missing_ok=True)
