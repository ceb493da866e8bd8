"""Says whose commits a merge would bring in, apart from those of the thread itself."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from cruxd.host.branches import repository
from cruxd.host.branches.merges.combining import fork_of
from cruxd.host.branches.repository import IDENTITY, Repository
from cruxd.protocol.branches.routes import ForeignCommit
from cruxd.protocol.checks.errands import Neighbour, Subject
from cruxd.system.git import git
from cruxd.system.text import one_line

SNAPSHOT = (IDENTITY["GIT_AUTHOR_NAME"], repository.SNAPSHOT)  # a snapshot's author and subject


def tips(home: Repository) -> dict[str, str]:
    """The commit of every local branch."""
    listing = git(
        home.top, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads/"
    )
    return dict(line.rsplit(" ", 1) for line in listing.split("\n") if line)


def foreign(
    home: Repository, target: str, head: str, subject: Subject, neighbours: Sequence[Neighbour]
) -> list[ForeignCommit]:
    """The commits that lie before the thread's base, or that it took from another thread."""
    listing = git(home.top, "rev-list", "--format=%an%x00%s", head, f"^{target}", "--").split("\n")
    commits = {
        header.removeprefix("commit "): facts.split("\0")
        for header, facts in zip(listing[::2], listing[1::2], strict=False)
    }
    if not commits:
        return []
    inherited = set()
    if subject.base and fork_of(home.top, target, subject.base) != subject.base:
        inherited = set(git(home.top, "rev-list", subject.base, f"^{target}", "--").split())
    makers = _makers(home, target, neighbours, subject.item)
    return [
        ForeignCommit(
            commit=commit,
            author=one_line(author),
            subject=one_line(title, 200),
            item=makers.get(commit),
        )
        for commit, (author, title) in commits.items()
        if commit in inherited or commit in makers or (author, title) == SNAPSHOT
    ]


def _makers(
    home: Repository, target: str, threads: Sequence[Neighbour], but: int
) -> dict[str, int]:
    """The thread that made each unmerged commit: it lies on that thread's line, after its base."""
    if all(other.item == but for other in threads):
        return {}
    # The head that the server remembers counts as well, since the branch may have been deleted.
    now = tips(home)
    heads = [
        (other, head)
        for other in threads
        for head in {now.get(home.branch_of(other.item)), other.head}
        if head
    ]
    parent = _first_parents(home.top, target, frozenset(head for _, head in heads))
    makers: dict[str, int] = {}
    for other, commit in heads:
        while other.item != but and commit in parent and commit != other.base:
            if other.dropped or commit not in makers:
                makers[commit] = other.item
            commit = parent[commit]
    return makers


@lru_cache(maxsize=8)
def _first_parents(top: Path, target: str, heads: frozenset[str]) -> dict[str, str]:
    walk = ("rev-list", "--first-parent", "--parents", "--ignore-missing", f"^{target}")
    lines = git(top, *walk, *heads, "--").splitlines()
    return {commit: next(iter(rest), "") for commit, *rest in map(str.split, lines)}
