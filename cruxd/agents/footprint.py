"""What an agent CLI needs inside a sandbox, beyond its own program and the working folder.

Each run gets a fresh, private stand-in for every folder in which the CLI keeps its state. So a run
can read only what is listed here, and only its conversation outlasts it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

_OPENAI_CLIENT = "app_EMoamEEZ73f0CkXaXp7hrann"


@dataclass(frozen=True)
class Conversations:
    """Where the CLI keeps conversations. The patterns are globs for files, below that folder.

    During the run, that folder's stand-in is beside it, and is named `crux-RUN`.
    """

    folder: str  # relative to the state folder
    lent: Sequence[str]  # the files of the conversation that is being resumed
    kept: Sequence[str]  # the files to hand back, which replace only those that were lent
    # A database and its journal. If the run has removed the journal, the lent one is stale.
    journaled: tuple[str, str] | None = None


@dataclass(frozen=True)
class Login:
    """A login in a JSON file, which is renewed outside. See system/sandbox/warden/login.py."""

    file: str  # its name in the state folder
    section: str | None  # the only key of the file that a run may see; None for all
    withheld: Sequence[Sequence[str]]  # the keys that lead to each refresh token
    hosts: Sequence[str] = ()  # the service that renews it
    arguments: Sequence[str] = ()  # With these, the CLI renews it and calls no model.
    grant: Mapping[str, object] | None = None  # Otherwise this `system.oauth.Grant` does.


def at_openai(
    file: str,
    shown: str | None,
    withheld: Sequence[Sequence[str]],
    **grant: object,
) -> Login:
    """A ChatGPT login. Codex and OpenCode are the same public client of that service."""
    service = {"url": "https://auth.openai.com/oauth/token", "client_id": _OPENAI_CLIENT}
    return Login(file, shown, withheld, ["auth.openai.com"], grant=service | grant)


@dataclass(frozen=True)
class StateFolder:
    path: Path
    shown: Sequence[str] = ()  # the user's own files and folders in it, which are read-only
    fixed: Mapping[str, str] = field(default_factory=dict)  # read-only files, with their text
    seeded: Mapping[str, str] = field(default_factory=dict)  # files that the run may change
    conversations: Conversations | None = None
    login: Login | None = None


@dataclass(frozen=True)
class Footprint:
    hosts: Sequence[str] = ()  # its API, as rules like those of `worker.hosts`
    unneeded: Sequence[str] = ()  # hosts that it tries, and does without, such as for telemetry
    folders: Sequence[StateFolder] = ()
    programs: Sequence[str] = ()  # other programs that it runs, by name or by path
    files: Sequence[Path] = ()  # other files that it reads
    env: Mapping[str, str] = field(default_factory=dict)  # It may name the machine's proxy.
    # The files of the working folder that make the CLI run commands. A run may not change them,
    # because the user's own CLI would obey them when it is next started there.
    guarded: Sequence[str] = ()
    guarded_in_checkout: Sequence[str] = ()  # more folders, if it is the user's own checkout


def host_of(url: object) -> list[str]:
    """The rule that allows the server at a URL, or nothing if it is no URL."""
    try:
        parts = urlsplit(str(url))
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return []
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    host = "localhost" if host == "0.0.0.0" else host  # Gateways print this as their address.
    return [f"{host}:{port}"] if host and port else []
