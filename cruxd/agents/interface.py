"""What cruxd asks of an agent CLI, and the values that cross that line.

An agent only translates. It turns a `Request` into a command, and the CLI's output into a `Result`.
It starts no process and decides no ending: the host launches and stops every CLI in the same way,
and `contract.verdict` judges them all by one table.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from cruxd.agents.settings import Settings
from cruxd.contract.access import Access
from cruxd.contract.result import Result


@dataclass(frozen=True)
class Request:
    """One headless run. Its brief is not here, because every CLI reads that on stdin."""

    settings: Settings
    access: Access
    env: Mapping[str, str]
    workdir: str
    folder: str  # where the `files` of the `Invocation` will be; the CLI can read it
    resume: str | None  # the session id of the conversation to continue
    model: str | None
    budget_usd: float  # zero means that there is no limit


@dataclass(frozen=True)
class Invocation:
    """How to start a CLI so that it carries out a `Request`."""

    arguments: list[str]  # these follow the user's `worker.command`
    env: Mapping[str, str]  # the request's, with any variables that configure the CLI
    session_id: str | None  # None if the CLI picks its own id, which the `Result` then gives
    transcripts: str | None  # the folder to pass to `Agent.transcript` later
    files: Mapping[str, str] = field(default_factory=dict)  # the text of each, by its name


class Variables(NamedTuple):
    """The environment variables that mean something to a CLI."""

    of_session: tuple[str, ...]  # prefixes of those that it sets for the commands that it runs
    of_settings: tuple[str, ...]  # those that say where its settings and its login are
    credentials: tuple[str, ...]  # those that decide who pays


class Finding(NamedTuple):
    """What `cruxd doctor` prints for one check."""

    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


class Reader(Protocol):
    """Follows one run's stdout. How the bytes are cut into chunks must make no difference."""

    def feed(self, chunk: bytes) -> None: ...

    def result(self) -> Result | None:
        """What the output would amount to if it ended here. Feeding may go on afterwards."""

    @property
    def settled(self) -> bool:
        """Whether the CLI has given its result and shows no sign of further work."""


class Agent(Protocol):
    """One agent CLI."""

    name: str  # the registry's key, which runs record and messages print
    protocol: str | None  # set for a program that the user has named, which is in no registry
    product: str  # the name to install it by
    login_command: str
    variables: Variables

    # Starting it

    def headless(self, request: Request) -> Invocation: ...

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        """The arguments that give a long-lived session, an exec lead, its model and its access."""

    def opening(self, title: str, prompt: str) -> list[str]:
        """The arguments that name an interactive session and give it its first message."""

    def resume_command(self, session_id: str) -> list[str]:
        """The command with which a person continues a run's conversation, from its folder."""

    # Reading how a run ended

    def reader(self) -> Reader: ...

    def refused_to_start(self, result: Result | None, stderr: str) -> bool:
        """Whether the CLI gave up before its first turn, and so left no conversation to resume."""

    def reset_time(self, error: str, now: float, local: tzinfo) -> float | None:
        """When the usage limit ends, in epoch seconds, if the text of an error says so."""

    def example_output(self, report: str) -> str:
        """What the CLI prints when it ends with this report. `cruxd demo` plays it back."""

    # Showing what a run is doing

    def streams(self, script: bytes) -> bool:
        """Whether the run that this shell script launched prints its progress on stdout."""

    def transcript(self, transcripts: Path, session_id: str) -> Path | None:
        """The file that holds the progress of a run that does not stream it, once there is one."""

    def describe(self, line: bytes, since: float | None = None) -> list[str]:
        """One line of progress in a few words, or nothing if it was written before `since`."""

    # Checking the set-up

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        """Who would pay for a run. `ask` runs the CLI with arguments, and returns what it said."""

    def check_permissions(
        self, settings: Settings, test: str | None, env: Mapping[str, str], *, root: bool
    ) -> Finding:
        """What a worker would be allowed to do."""
