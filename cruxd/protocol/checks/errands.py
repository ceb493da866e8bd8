"""What the server asks a host about threads' branches, and what the host answers."""

from cruxd.protocol.base import Number, Slug, Value
from cruxd.protocol.checks.routes import Tests
from cruxd.protocol.hosts.errands import Details


class Sight(Value):
    """How a host found a thread's branch, at `head`, against the branch `into`, at `target`."""

    head: str | None = None
    into: str | None = None
    target: str | None = None
    has_work: bool = False
    merged_as: str | None = None  # a commit of the target that has all of the work
    conflicts: tuple[str, ...] = ()
    clashes: tuple[Number, ...] = ()  # other threads, whose branches conflict with this one
    carries: tuple[Number, ...] = ()  # other threads, whose commits a merge would bring in
    guarded: tuple[str, ...] = ()
    unsaved: str | None = None  # describes work in its worktree that a merge would leave out
    edited: bool = False  # some of that is in tracked files, or in commits on another branch
    trouble: str | None = None  # why the host could not look, or could not test


class Subject(Value):
    """A thread whose branch is to be looked at, with what was last seen of it."""

    item: Number
    base: str | None
    known: Sight = Sight()


class Neighbour(Value):
    """An unmerged thread of the same project. Its own commits lie between `base` and `head`."""

    item: Number
    base: str | None
    head: str | None
    dropped: bool


class Surveyed(Value):
    """Only the branches that differ from what was known are here."""

    sights: dict[Number, Sight]


class SurveyBranches(Details[Surveyed]):
    """Asks a host how a project's branches now stand. It runs no tests."""

    task = "survey_branches"
    project: Slug
    subjects: tuple[Subject, ...]
    neighbours: tuple[Neighbour, ...]
    awaited: bool = False
    retest: bool = False  # the server then renews the tests of branches whose target has moved


class Rules(Value):
    """What the host's configuration says should follow from a check."""

    fix_rounds: int
    review: bool


class Tested(Value):
    sight: Sight
    rules: Rules
    tests: Tests = "none"
    output: str = ""


class CheckBranch(Details[Tested]):
    """Asks a host to look at a branch and, if `test` is set, to test it merged with its target."""

    task = "check_branch"
    project: Slug
    subject: Subject
    neighbours: tuple[Neighbour, ...]
    test: bool
    required: bool = False  # a gate depends on the tests, so a project without any is refused
    awaited: bool = False  # a request is waiting for the answer, so the server must keep it
