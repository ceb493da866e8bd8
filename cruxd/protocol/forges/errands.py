"""What the server asks a host to do on a forge. Neither a token nor an API's address is in it."""

from typing import Literal

from cruxd.protocol.base import Id, Number, Slug, Value, Word
from cruxd.protocol.forges.routes import CiState, PullState
from cruxd.protocol.hosts.errands import Details


class Automation(Value):
    """What a host's configuration has cruxd do on a project's forge without being asked."""

    opens_pulls: bool
    label: str | None


class Pull(Value):
    """A pull request as its forge describes it. `stamp` changes when anyone acts on it."""

    number: int
    url: str
    state: PullState
    draft: bool
    branch: str
    base: str
    head: str
    stamp: str
    merge_commit: str | None = None


class Pushes(Value):
    """What is known of a thread's branch on the remote."""

    branch: str | None = None
    ours: tuple[str, ...] = ()  # Each commit that cruxd has left at its tip, oldest first.
    theirs: str | None = None  # The last tip that someone else left there.


class Answer(Value):
    """A worker's report, to be posted as the answer to some feedback."""

    run: Id
    report: str
    to: tuple[str, ...]  # Each is a phrase in Markdown that cruxd wrote, such as a link.


class Published(Value):
    """What came of a PublishBranch. The push may have been made even if the rest failed.

    `later` means that the forge is down, `stale` that the branch has left the commit that was
    asked for, and `diverged` that the commit `pushes.theirs` could not be merged into it.
    `unchecked` means that the branch is at `head`, which must be checked before it is pushed.
    """

    status: Literal["opened", "updated", "later", "refused", "stale", "diverged", "unchecked"]
    detail: str = ""
    head: str | None = None
    pushes: Pushes
    pull: Pull | None = None
    retry_in: float = 0


class PublishBranch(Details[Published]):
    """Asks a host to push a thread's branch, and to open or update its pull request."""

    task = "publish_branch"
    item: Number
    project: Slug
    key: Id  # It is in the marker of all that cruxd writes for this thread.
    head: Word | None
    checked: str | None  # The commit that the checks last ran on. No other is pushed.
    began_at: str | None  # The commit that the thread began from.
    automatic: bool
    draft: bool
    number: int | None
    pushes: Pushes
    title: str
    reports: tuple[str, ...]
    checks: str
    closes: int | None
    answer: Answer | None


class Feedback(Value):
    """Something on a pull request that its worker must hear once. `key` tells it from the rest."""

    key: str
    kind: Literal["comment", "ci", "conflict"]
    name: str  # The comment's author, the job, or the base branch.
    text: str
    url: str | None = None
    place: str | None = None  # A comment's file and line, or the commit of the base.


class Followed(Value):
    """A pull request to look at. `due` says what to read even if it seems not to have changed."""

    item: Number
    revision: int
    pull: Pull
    base_tip: str | None
    ours: tuple[str, ...]
    heard: tuple[str, ...]
    due: Literal["all", "ci"] | None


class Seen(Value):
    """A look at one pull request. `ci` is None if only its base had moved."""

    item: Number
    revision: int
    pull: Pull
    ci: CiState | None = None
    base_tip: str | None = None
    conflicts: tuple[str, ...] = ()
    feedback: tuple[Feedback, ...] = ()
    unpushed: bool = False  # It is merged, and the thread has work that the merge lacks.


class Labelled(Value):
    """An open issue that has the project's label."""

    number: int
    url: str
    stamp: str


class Trouble(Value):
    """Why a forge could not be read. If `lasting`, it is the owner who must mend it."""

    text: str
    lasting: bool


class ForgeNews(Value):
    pulls: tuple[Seen, ...] = ()
    issues: tuple[Labelled, ...] = ()
    trouble: Trouble | None = None
    again_in: float


class LookAtForge(Details[ForgeNews]):
    """Asks a host what has happened to a project's pull requests, and which issues are labelled."""

    task = "look_at_forge"
    project: Slug
    pulls: tuple[Followed, ...]


class IssueText(Value):
    """An issue, if it may become a thread.

    It is `untrusted` if nobody with write access labelled it, and `edited` if the text that they
    labelled can no longer be had. In both cases its words are left out. It is `unreadable` if
    the forge will not say who labelled it, and `text` is then the cause.
    """

    status: Literal["taken", "untrusted", "edited", "unreadable"]
    number: int
    url: str
    title: str = ""
    text: str = ""
    author: str = ""
    labeller: str | None = None
    base: Word | None = None  # Where the thread of a labelled issue begins.


class ReadIssue(Details[IssueText]):
    """Asks a host for an issue. With a `stamp` it is read as it stood when it was labelled."""

    task = "read_issue"
    project: Slug
    issue: str
    stamp: str | None = None
