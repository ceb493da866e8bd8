"""What each kind of run may do by default. Each agent CLI spells this in its own way."""

from dataclasses import dataclass

from cruxd.contract.outcome import Kind

EDITORS: tuple[Kind, ...] = ("worker", "crew")

_POSTING = ("need", "activity", "show")
_THREADS = ("push", "list", "accept", "needs", "answer", "route", "done", "projects")
_RUNS = ("spawn", "say", "wait", "cancel", "ps", "logs", "diff", "check", "merge", "digest")
_CHANGES = ("board", "change", "agent", "complete", "swarm assign", "swarm nudge", "swarm stop")
_VERBS: dict[Kind, tuple[str, ...]] = {
    "worker": _POSTING,
    "crew": (*_POSTING, "board", "change"),
    "review": ("show", "diff", "change show"),
    "lead": (*_POSTING, *_THREADS, *_RUNS, *_CHANGES),
}


@dataclass(frozen=True)
class Access:
    """Every run may read its working folder. This says what else it may do."""

    edits: bool  # whether it may change its working folder
    commands: tuple[str, ...]  # the shell commands that it may run, with any arguments
    files: tuple[str, ...] = ()  # the real paths of other files that it may read
    folders: tuple[str, ...] = ()  # the real paths of other folders that it may read
    trusts_folder: bool = True  # whether its CLI may obey settings in the working folder


def of_reader(kind: Kind) -> Access:
    """A reviewer works among the author's files, so it must take no instructions from them."""
    return Access(edits=False, commands=_crux_commands(kind), trusts_folder=kind != "review")


def of_editor(kind: Kind, test: str | None) -> Access:
    git = ("git add", "git commit", "git merge")
    return Access(edits=True, commands=(*_crux_commands(kind), *git, *([test] if test else [])))


def _crux_commands(kind: Kind) -> tuple[str, ...]:
    return tuple(f"crux {verb}" for verb in _VERBS[kind])
