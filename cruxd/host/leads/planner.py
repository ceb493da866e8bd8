"""What `swarm up` and `swarm down` do about each project: two tables, read from the top.

A second lead would answer every thread twice, and a stranger's process is not ours to end. So
where the facts leave doubt, the tables refuse, and say what they found.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cruxd.system.text import span

STALL_AGE = 180

Action = Literal["start", "stop", "skip", "refuse"]


class Tail(NamedTuple):
    """Something that listens for a project's events. A native lead is one."""

    label: str  # "pid 4242"
    foreign: bool = False  # known not to belong to the lead that we started


@dataclass(frozen=True)
class Ours:
    """A lead that this host started."""

    alive: bool
    age: float = 0
    has_tailed: bool = False
    stoppable: bool = True  # it is native, or our own child, or a stop template names it


@dataclass(frozen=True)
class Facts:
    slug: str
    known: bool = True
    leadless: str | None = None
    repo: str | None = None
    backend_folder: str | None = None
    tails: tuple[Tail, ...] = ()
    ours: Ours | None = None
    down: str | None = None  # why its native lead takes no turns

    @property
    def alive(self) -> bool:
        return self.ours is not None and self.ours.alive

    @property
    def awake(self) -> bool:
        return self.alive and not self.down

    @property
    def has_tailed(self) -> bool:
        return self.ours is not None and self.ours.has_tailed

    @property
    def age(self) -> float:
        return self.ours.age if self.ours else 0

    @property
    def stoppable(self) -> bool:
        return self.ours is not None and self.ours.stoppable

    @property
    def lingers(self) -> bool:
        """Whether a tail that may be our lead's is running."""
        return self.ours is not None and not all(tail.foreign for tail in self.tails)


class Step(NamedTuple):
    project: str
    action: Action
    reason: str
    detail: str


class Row(NamedTuple):
    when: Callable[[Facts], object]
    action: Action
    reason: str
    detail: str


_UNKNOWN = "There is no such project. `cruxd projects` lists them."
_NOT_OURS = "This host started no lead for it, so nothing was stopped."
_TWICE = "Each of these would answer every thread: {tails}. Stop all but one."
_DEAF = "Its lead is running, and has stopped tailing. If that lasts, restart it with `swarm down`."
_STALLED = (
    "Its lead started {age} ago and has never tailed; it is probably at the folder-trust prompt. "
    "Answer that, or run `cruxd swarm down --project {slug}`."
)
_NO_REPO = "It has no folder on this host. Set projects.{slug}.repo, or run `cruxd init` there."
_CONFLICT = "The backend has it in {folder}, and projects.{slug}.repo is {repo}. Make them agree."
_UNADDRESSED = (
    "Its lead was NOT stopped: the command that started it has exited, and cruxd has no other way "
    "to address it (tails: {tails}). Set swarm.exec.stop, or stop it yourself."
)

# fmt: off
UP = (
    Row(lambda f: not f.known,                     "refuse", "unknown",       _UNKNOWN),
    Row(lambda f: f.leadless is not None,          "skip",   "leadless",      "{leadless}"),
    Row(lambda f: len(f.tails) > 1,                "refuse", "duplicate",     _TWICE),
    Row(lambda f: f.tails,                         "skip",   "covered",       "{tails}"),
    Row(lambda f: f.awake and f.has_tailed,        "skip",   "tail-down",     _DEAF),
    Row(lambda f: f.awake and f.age <= STALL_AGE,  "skip",   "starting",      "for {age} so far"),
    Row(lambda f: f.awake,                         "refuse", "stalled",       _STALLED),
    Row(lambda f: not f.repo,                      "refuse", "no-repo",       _NO_REPO),
    Row(lambda f: f.backend_folder not in (None, f.repo),
                                                   "refuse", "repo-conflict", _CONFLICT),
    Row(lambda f: f.down,                          "start",  "down",          "{down}"),
    Row(lambda f: True,                            "start",  "uncovered",     "It has no lead."),
)
DOWN = (
    Row(lambda f: not f.known,                     "refuse", "unknown",       _UNKNOWN),
    Row(lambda f: f.alive and f.stoppable,         "stop",   "running",       "Its lead is alive."),
    Row(lambda f: f.lingers and f.stoppable,       "stop",   "still-tailed",  "{tails}"),
    Row(lambda f: f.alive or f.lingers,            "refuse", "unaddressable", _UNADDRESSED),
    Row(lambda f: f.tails,                         "skip",   "not-ours",      "left: {tails}"),
    Row(lambda f: f.ours,                          "skip",   "already-gone",  "It had ended."),
    Row(lambda f: True,                            "skip",   "no-lead",       "None is running."),
)
_DOWN_BY_NAME = (
    Row(lambda f: f.known and not f.ours,          "refuse", "not-ours",      _NOT_OURS),
    *DOWN,
)
# fmt: on


def up(facts: Facts) -> Step:
    return _first_match(UP, facts)


def down(facts: Facts, *, named: bool = False) -> Step:
    """`named` is whether --project asked for this one."""
    return _first_match(_DOWN_BY_NAME if named else DOWN, facts)


def _first_match(table: Sequence[Row], facts: Facts) -> Step:
    row = next(row for row in table if row.when(facts))
    words = vars(facts) | {
        "tails": ", ".join(tail.label for tail in facts.tails) or "none",
        "age": span(facts.age),
        "folder": facts.backend_folder,
    }
    return Step(facts.slug, row.action, row.reason, row.detail.format_map(words))
