"""What cruxd asks of an agent CLI, and the values that cross that line.

An agent only translates. It turns a `Request` into a command, and the CLI's output into a `Result`.
It starts no process and decides no ending: the host launches and stops every CLI in the same way,
and `contract.verdict` judges them all by one table.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from cruxd.agents.footprint import Footprint
from cruxd.agents.settings import Settings
from cruxd.agents.usage import Metering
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
    inbox: str | None = None  # the folder from which its `Hook` is to pass messages on
    rules: str | None = None  # text for the system prompt, of a task that its `Hook` expands
    # In cruxd's sandbox, a run that edits is asked for no permission, and needs no other sandbox.
    sandboxed: bool = False
    repo: str | None = None  # the user's checkout, if `workdir` is a worktree of it
    wants_windows: bool = False  # whether a reserve depends on the subscription's windows
    interactive: bool = False  # It is an exec lead's, for a terminal that nobody may be watching.


@dataclass(frozen=True)
class Invocation:
    """How to start a CLI so that it carries out a `Request`."""

    arguments: list[str]  # these follow the user's `worker.command`
    env: Mapping[str, str]  # the request's, with any variables that configure the CLI
    session_id: str | None  # None if the CLI picks its own id, which the `Result` then gives
    transcripts: str | None  # the folder to pass to `Agent.transcript` later
    files: Mapping[str, str] = field(default_factory=dict)  # the text of each, by its name
    folders: Sequence[str] = ()  # folders that must exist before it starts
    start_in: str | None = None  # the folder to start it in, if that is not the working folder
    resume_env: Mapping[str, str] = field(default_factory=dict)  # what `resume_command` needs set
    likely_transcript: str | None = None  # looking here first spares a search of all of them
    model: str | None = None  # the model that its settings choose, if its output will not name it


@dataclass(frozen=True)
class Exit:
    """How a CLI's process ended."""

    status: int | None  # as a shell reports it; None if the keeper was lost
    stderr: str  # the end of it
    stopped: bool  # cruxd had signalled it

    @property
    def signalled(self) -> bool:
        """Whether something other than the CLI itself ended it."""
        return self.stopped or self.status is None or self.status >= 128


class Ended(NamedTuple):
    """What the verdict is given."""

    result: Result | None
    status: int | None  # 0 for a clean exit, and 128 or more for a signal, whatever the CLI gave
    launched: bool = True  # False if the CLI refused to start
    began: bool = True  # False if it ended before it had a conversation that could be resumed
    cut_off: bool = False  # It stopped a background task that was still running.


class Variables(NamedTuple):
    """The environment variables that mean something to a CLI."""

    of_session: tuple[str, ...]  # prefixes of those that it sets for the commands that it runs
    of_settings: tuple[str, ...]  # those that say where its settings and its login are
    credentials: tuple[str, ...]  # those that decide who pays
    providers: tuple[str, ...] = ()  # those that send its requests to a cloud or a gateway
    with_provider: tuple[str, ...] = ()  # prefixes of those that such a provider needs as well
    with_credentials: tuple[str, ...] = ()  # those that say where a credential is to be sent
    files: tuple[str, ...] = ()  # a repo's JSON files whose `env` can set these; the last wins


class Finding(NamedTuple):
    """What `cruxd doctor` prints for one check."""

    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


UNRESTRICTED = Finding("warn", "bypassPermissions: a worker may run anything that you may")


class Reader(Protocol):
    """Follows one run's stdout. How the bytes are cut into chunks must make no difference."""

    def feed(self, chunk: bytes) -> None: ...

    def result(self) -> Result | None:
        """What the output would amount to if it ended here. Feeding may go on afterwards."""

    @property
    def settled(self) -> bool:
        """Whether the CLI has given its result and shows no sign of further work."""


class Listener(Protocol):
    """Follows one run's part of a transcript."""

    replied: bool  # The model has answered, and so it has read its brief.
    finished: bool  # The model's last answer ended its turn.

    def feed(self, line: bytes) -> list[str]:
        """The texts from the hook that this line shows to have reached the model."""


class Hook(Protocol):
    """How a CLI is spoken to in the middle of a turn. One that has none hears at the turn's end."""

    part_size: int  # the characters of a message that one call of the hook can pass on

    def encode(self, text: str) -> bytes:
        """The content of the file in the inbox from which the hook passes this text on."""

    def listener(self, since: float) -> Listener: ...

    def expands(self, task: str) -> bool:
        """Whether the task calls a command of the CLI's, and so must open the prompt."""


class Agent(Protocol):
    """One agent CLI."""

    name: str  # the registry's key, which runs record and messages print
    protocol: str | None  # set for a program that the user has named, which is in no registry
    product: str  # the name to install it by
    login_command: str
    variables: Variables
    hook: Hook | None

    @property
    def metering(self) -> Metering | None:
        """How to count its tokens. None if it gives none."""

    # Starting it

    def headless(self, request: Request) -> Invocation: ...

    def footprint(self, request: Request, invocation: Invocation) -> Footprint:
        """What the CLI needs inside a sandbox in order to carry the request out."""

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        """The arguments that give a long-lived session, an exec lead, its model and its access."""

    def opening(self, title: str, prompt: str) -> list[str]:
        """The arguments that name an interactive session and give it its first message."""

    def attended(self, request: Request) -> list[str]:
        """The arguments that open the conversation of `request.resume` for a person."""

    def resume_command(self, session_id: str) -> list[str]:
        """The command with which a person continues a run's conversation, from its folder."""

    # Reading how a run ended

    def reader(self) -> Reader: ...

    def ending(self, result: Result | None, exit: Exit) -> Ended:
        """Puts the reader's last result and the CLI's own way of exiting into common terms."""

    def restarts_its_cost(self, ask: Callable[[list[str]], str]) -> bool:
        """Whether a resumed run's total leaves out its earlier runs. `ask` runs the CLI."""

    def lost_conversation(self, said: str) -> bool:
        """Whether its error, or its stderr, says that the conversation to resume is gone."""

    def reset_time(self, error: str, now: float, local: tzinfo) -> float | None:
        """When the usage limit ends, in epoch seconds, if the text of an error says so."""

    def example_output(self, report: str) -> str:
        """What the CLI prints when it ends with this report. `cruxd demo` plays it back."""

    # Showing what a run is doing

    def streams(self, script: bytes) -> bool:
        """Whether the run that this shell script launched prints its progress on stdout."""

    def transcript(self, transcripts: Path, session_id: str) -> Path | None:
        """The file that holds the progress of a run that does not stream it, once there is one.

        The session id `*` finds that of any conversation.
        """

    def describe(self, line: bytes, since: float | None = None) -> list[str]:
        """One line of progress in a few words, or nothing if it was written before `since`."""

    def outputs(self, line: bytes) -> list[str]:
        """The whole output of each tool call that a line of progress holds."""

    # Checking the set-up

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        """Who would pay for a run. `ask` runs the CLI with arguments, and returns what it said."""

    def check_permissions(
        self, settings: Settings, test: str | None, env: Mapping[str, str], *, root: bool
    ) -> Finding:
        """What a worker would be allowed to do."""
