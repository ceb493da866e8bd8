"""The part of an `Agent` that is the same for every CLI that prints a stream of JSON lines."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from cruxd.agents.interface import UNRESTRICTED, Ended, Exit, Finding, Hook, Reader, Request
from cruxd.agents.settings import Settings
from cruxd.agents.streams import errors
from cruxd.agents.streams.progress import Step
from cruxd.agents.streams.reading import Dialect, Event, Events, parse
from cruxd.contract.result import Result
from cruxd.system.text import clean

_HISTORY = ("log", "show", "diff", "blame", "status")


class Streaming:
    protocol: str | None = None
    hook: Hook | None = None
    dialect: Dialect
    steps: Callable[[Event], Iterable[Step]]
    no_conversation: str  # a pattern for what it says when the session to resume is gone

    def reader(self) -> Reader:
        return Events(self.dialect)

    def ending(self, result: Result | None, exit: Exit) -> Ended:
        """An unfinished turn is a report that was cut only if the CLI itself ended cleanly."""
        if result is None:
            return self._before_any_event(exit)
        cut = bool(result.report.strip() or result.partial) and exit.status == 0
        # A CLI that was killed might have got over an error that had not ended its turn.
        if result.typed or result.aborted or ((result.failure or cut) and not exit.signalled):
            return Ended(replace(result, typed=True), exit.status)
        return Ended(None, exit.status)

    def _before_any_event(self, exit: Exit) -> Ended:
        """Trouble at the start is told only on stderr."""
        if not (exit.status and exit.status < 128 and exit.stderr.strip()) or exit.stopped:
            return Ended(None, exit.status, began=False)
        if errors.classify(exit.stderr) == "auth" and exit.status < 126:
            result = Result(whole=True, failure="auth", error=clean(exit.stderr).strip())
            return Ended(result, exit.status, began=False)
        return Ended(None, exit.status, began=False, launched=False)

    def lost_conversation(self, said: str) -> bool:
        return bool(re.search(self.no_conversation, said))

    def reset_time(self, error: str, now: float, local: tzinfo) -> float | None:
        return errors.reset_time(error, now, local)

    def restarts_its_cost(self, ask: Callable[[list[str]], str]) -> bool:
        return False

    def streams(self, script: bytes) -> bool:
        return True

    def transcript(self, transcripts: Path, session_id: str) -> Path | None:
        return None

    def describe(self, line: bytes, since: float | None = None) -> list[str]:
        return [step.line for step in self.steps(parse(line)[0]) if step.line]

    def outputs(self, line: bytes) -> list[str]:
        return [clean(step.output) for step in self.steps(parse(line)[0]) if step.output]

    def check_permissions(
        self, settings: Settings, test: str | None, env: Mapping[str, str], *, root: bool
    ) -> Finding:
        if settings.permission_mode == "bypassPermissions":
            return UNRESTRICTED
        return Finding("ok", "it may edit its folder, commit, run the tests and use crux")


def is_free(request: Request) -> bool:
    """Whether the run is asked for no permission at all."""
    bypass = request.settings.permission_mode == "bypassPermissions"
    return request.access.edits and (request.sandboxed or bypass)


def allowed_commands(request: Request) -> list[str]:
    """The commands that a run may use with any arguments, among them those of `worker.allow`."""
    rules = request.settings.allow if request.access.edits else ()
    own = [found[1] for rule in rules if (found := re.fullmatch(r"Bash\((.+?)([: ]\*)?\)", rule))]
    # These have options that write a file, so a reader gets them only where it cannot write.
    own += [f"git {verb}" for verb in _HISTORY if request.sandboxed]
    parts = (part for command in (*request.access.commands, *own) for part in command.split("&&"))
    return list(filter(None, map(str.strip, parts)))


def model_option(model: str | None) -> list[str]:
    return ["--model", model] if model else []


def readable_folders(request: Request) -> list[str]:
    """These CLIs grant whole folders, so a file stands for the folder that it is in."""
    folders = (*request.access.folders, *(str(Path(file).parent) for file in request.access.files))
    return [folder for folder in dict.fromkeys(folders) if Path(folder).is_dir()]


def as_lines(*events: Event) -> str:
    return "\n".join(map(json.dumps, events))
