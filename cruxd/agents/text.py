"""Any program as an `Agent`: the brief on stdin, stdout as the report, and its exit status."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from cruxd.agents.footprint import Footprint
from cruxd.agents.interface import (
    Ended,
    Exit,
    Finding,
    Hook,
    Invocation,
    Reader,
    Request,
    Variables,
)
from cruxd.agents.settings import Settings
from cruxd.contract.access import Access
from cruxd.contract.result import Failure, Result
from cruxd.system.text import clean, one_line

_KEPT = 8 << 20  # bytes of each end of an output that is too long to keep


class _Everything:
    """Keeps the output, or only its two ends once it is too long."""

    settled = False  # Only the program's exit says that it has finished.

    def __init__(self) -> None:
        self._data = bytearray()
        self._size = 0

    def feed(self, chunk: bytes) -> None:
        self._data += chunk
        self._size += len(chunk)
        if len(self._data) > 3 * _KEPT:
            del self._data[_KEPT:-_KEPT]

    def result(self) -> Result:
        long = self._size > 2 * _KEPT
        ends = (self._data[:_KEPT], self._data[-_KEPT:]) if long else (self._data,)
        report = "\n…\n".join(clean(end.decode("utf-8-sig", errors="replace")) for end in ends)
        return Result(whole=True, report=report.strip("\n"), partial=long)


class Text:
    protocol: str | None = "text"
    hook: Hook | None = None
    metering = None
    login_command = ""
    variables = Variables((), (), ())

    def __init__(self, name: str) -> None:
        self.name = self.product = name

    def headless(self, request: Request) -> Invocation:
        model = {"CRUX_MODEL": request.model} if request.model else {}
        return Invocation([], {**request.env, **model}, None, None)

    def footprint(self, request: Request, invocation: Invocation) -> Footprint:
        """Nothing is known of it, so the user names its API in `worker.hosts`."""
        return Footprint()

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        return []

    def opening(self, title: str, prompt: str) -> list[str]:
        return [prompt]

    def attended(self, request: Request) -> list[str]:
        return []

    def resume_command(self, session_id: str) -> list[str]:
        return []

    def reader(self) -> Reader:
        return _Everything()

    def ending(self, result: Result | None, exit: Exit) -> Ended:
        """What it printed is a report only if it came to its own end, and that was a clean one."""
        if exit.status == 0 and not exit.stopped:
            return Ended(result, 0)
        if not (result and result.report.strip()):
            return Ended(None, exit.status)
        failure: Failure = "lost" if exit.status is None else "exit"
        return Ended(replace(result, failure=failure, aborted=exit.signalled), exit.status)

    def restarts_its_cost(self, ask: Callable[[list[str]], str]) -> bool:
        return False

    def lost_conversation(self, said: str) -> bool:
        return False

    def reset_time(self, error: str, now: float, local: tzinfo) -> float | None:
        return None

    def example_output(self, report: str) -> str:
        return report

    def streams(self, script: bytes) -> bool:
        return True

    def transcript(self, transcripts: Path, session_id: str) -> Path | None:
        return None

    def describe(self, line: bytes, since: float | None = None) -> list[str]:
        return list(filter(None, [one_line(line[:1000].decode(errors="replace"), 200)]))

    def outputs(self, line: bytes) -> list[str]:
        return []

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        return Finding("ok", "it is a plain program, so cruxd cannot see who pays")

    def check_permissions(
        self, settings: Settings, test: str | None, env: Mapping[str, str], *, root: bool
    ) -> Finding:
        return Finding("ok", "it does as its own command line says")
