"""Gathers the facts of a finished run from its folder, and saves the verdict on them."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import structlog

from cruxd.agents.interface import Exit
from cruxd.contract.outcome import REPORT_LIMIT, Outcome
from cruxd.contract.result import Result
from cruxd.contract.verdict import TOMBSTONE_LIFE, Facts, Tombstone, judge
from cruxd.host.messages.inbox import Hearing
from cruxd.host.runs.costs import spending
from cruxd.host.runs.ending import surveying
from cruxd.host.runs.ending.tombstones import Tombstones
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.following import progress
from cruxd.host.sandbox import runs as sandbox
from cruxd.system import files
from cruxd.system.errors import Refusal
from cruxd.system.linux import disk
from cruxd.system.linux.processes import boot_id

log = structlog.get_logger()

_STDERR_KEPT = 2000  # bytes
_TERMED = 143
_NO_ROOM = "The disk was full, so the end of its output could not be written."
_UNSYNCED = "The machine went down before the end of its output had reached the disk."


def conclude(
    folder: RunFolder,
    spec: Spec,
    result: Result | None,
    tombstones: Tombstones,
    *,
    seconds: float | None = None,
    not_launched: str | None = None,
    no_room: bool = False,
) -> Outcome:
    """Saves the run's outcome and returns it. This blocks, so call it in a thread.

    A supervisor that saw the exit passes the run's length in `seconds`. If the worker was never
    started, `not_launched` says why. `no_room` says that a full disk may have cut its output.
    """
    details: dict[str, Any] = {}
    with _optional(spec):  # This comes first, as it brings the transcript home.
        details["set_aside"] = sandbox.finish(folder)
        details["blocked_hosts"] = sandbox.blocked_hosts(folder)
    exit_code, exited_at = folder.exit(spec)
    stopped, stderr = folder.stopped(), _end_of(folder.path / "stderr")
    ended = spec.agent.ending(result, Exit(exit_code, stderr, stopped is not None))
    launched = ended.launched and not not_launched
    # The id in the output wins, because a CLI may pick its own, or a new one when it resumes.
    session_id = (result and result.session_id) or (spec.session_id if ended.began else None)
    with _optional(spec):
        details |= spending.of_run(folder, spec, result)._asdict()
    result = ended.result
    details |= surveying.in_time(folder, spec)
    details |= _of_result(folder, spec, result, exited_at) if result else {}
    with _optional(spec):
        details["heard"] = Hearing(folder, spec).at_end(reported=bool(result and result.usable))
    details["afresh"] = spec.afresh
    details["transcript"] = progress.transcript(spec) is not None
    details["cut_off"] = ended.cut_off
    if stopped and stopped.why != "linger" and result and result.usable and exit_code == _TERMED:
        with _optional(spec):  # An agent holds its report back while a background task runs.
            wrote, told = (folder.file(name).stat().st_mtime for name in ("stdout", "stop.json"))
            details["cut_off"] |= wrote >= told
    if not (result or details["transcript"]) and _keeps_transcripts(spec):
        session_id = None  # It ended before its conversation began, so there is none to resume.
    if seconds is None and exit_code is not None:
        seconds = max(0, exited_at - spec.at)

    def save(tombstone: Tombstone | None) -> Outcome:
        ended_at = time.time() if not_launched else exited_at
        facts = Facts(
            result,
            ended.status,
            ended_at,
            tombstone and tombstone.ordered(folder.had_tombstone(spec), ended_at),
            stopped.why if stopped else None,
            launched,
            oom=bool(re.search(rb"oom_kill [1-9]", folder.read("memory"))),
        )
        ending, cause = judge(facts)
        # Without a sandbox, output is not fsynced, so a clean exit can outlast it in a power cut.
        unsynced = spec.boot != boot_id() and ended.status == 0
        if cause == "silent" and (unsynced or (no_room and (ended.status or 0) < 128)):
            cause, details["error"] = "lost", _NO_ROOM if no_room else _UNSYNCED
        fresh = tombstone and exited_at - tombstone.at < TOMBSTONE_LIFE
        fields = {
            "run": spec.run,
            "item": spec.item,
            "ending": ending,
            "cause": cause,
            "push": ending == "died" and spec.kind == "worker",
            "cancel": (stopped and stopped.cancel)
            or (tombstone.cancel if tombstone and fresh else None),
            "error": not_launched if cause else None,
            "stderr": stderr if cause and stderr else None,
            # The keeper exits with 126 if it cannot enter the folder, or if `setup` fails.
            "project_trouble": cause == "launch" and (spec.project_trouble or exit_code == 126),
            "withheld": spec.withheld,
            "exit_code": exit_code,
            "seconds": seconds,
            "cli": spec.cli,
            "resume_env": spec.resume_env,
            "session_id": session_id if launched and cause != "launch" else None,
            "workdir": spec.workdir,
            "worktree": spec.branch is not None,
            "base": spec.base,
        }
        return folder.save_outcome(Outcome.model_validate(fields | details))

    return tombstones.settle(spec.item, spec.run, save)


@contextmanager
def _optional(spec: Spec) -> Iterator[None]:
    """An outcome goes without a fact that cannot be had, as trying again would fail for ever."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and disk.is_full(error):
            raise
        expected = isinstance(error, Refusal | OSError)
        about = {"item": spec.item, "run": spec.run, "error": str(error)}
        log.warning("fact_missing", **about, exc_info=not expected)


def _keeps_transcripts(spec: Spec) -> bool:
    """A wrapper may keep its conversations elsewhere, and then a missing one proves nothing."""
    return bool(spec.transcripts and spec.agent.transcript(Path(spec.transcripts), "*"))


def _of_result(folder: RunFolder, spec: Spec, result: Result, exited_at: float) -> dict[str, Any]:
    report, whole, path = result.report, result.report.encode(), None
    if len(whole) > REPORT_LIMIT:
        files.publish(folder.path / "report.md", whole)
        report, path = whole[:REPORT_LIMIT].decode(errors="ignore"), folder.final_path / "report.md"
    zone = datetime.now().astimezone().tzinfo
    assert zone
    reset_time = spec.agent.reset_time
    resets_at = result.is_error and (result.resets_at or reset_time(result.error, exited_at, zone))
    return {
        "report": report if report.strip() else None,
        "report_path": path and str(path),
        "partial": result.partial,
        "error": result.error[:4000] or None,
        "denied": result.denied[:50],
        "resets_at": resets_at or None,
    }


def _end_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return files.last_words(file, _STDERR_KEPT)
    except FileNotFoundError:
        return ""
