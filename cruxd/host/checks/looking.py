"""Looks at threads' branches: what each would add to its target, and what stands in its way."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from cruxd.config import Config
from cruxd.host import places
from cruxd.host.branches import changes
from cruxd.host.branches.checkout import Checkout
from cruxd.host.branches.merges import combining, provenance
from cruxd.host.branches.repository import Repository
from cruxd.host.checks import paths
from cruxd.protocol.checks.errands import Neighbour, Sight, Subject
from cruxd.system import git
from cruxd.system.errors import Refusal
from cruxd.system.text import legible, some_of

_MOST_NAMES = 50


@dataclass(frozen=True)
class Loose:
    """What a thread's worktree holds that its branch does not."""

    worktree: Path | None = None
    unsaved: str | None = None  # why a merge would leave work out; None if only stray files remain
    edited: bool = False
    untracked: Sequence[str] = ()


class Branches:
    """The branches of one project's threads."""

    def __init__(self, state: Path, config: Config, slug: str) -> None:
        self.state, self.slug, self.project = state, slug, config.project(slug)
        self.repo = places.repo_of(state, config, slug)
        self.home = Repository(self.repo)

    def target_of(self, subject: Subject) -> str | None:
        """The branch that the thread began from, or the one that it has since been merged into."""
        origin = self.home.origin(self.home.branch_of(subject.item))
        began = (origin and origin.trunk) or None
        return subject.known.into if subject.known.merged_as else began or git.branch(self.home.top)

    def loose(self, subject: Subject, head: str) -> Loose:
        path = places.worktree_path(self.state, self.slug, subject.item)
        if not self.home.owns(path):
            return Loose()
        found, branch = changes.of(path), self.home.branch_of(subject.item)
        if edited := [*found.tracked, *found.modules]:
            return Loose(path, f"It has uncommitted work in {some_of(edited, 5)}.", True)
        if found.head not in (None, head) and not self.home.contains(head, found.head or head):
            return Loose(path, f"Its worktree has commits that {branch} lacks.", True)
        if found.untracked and head == subject.base:
            return Loose(path, f"It has only uncommitted work: {some_of(found.untracked, 5)}.")
        return Loose(path, untracked=found.untracked)

    def look(self, subject: Subject, neighbours: Sequence[Neighbour]) -> Sight:
        if self.home.owns(path := places.worktree_path(self.state, self.slug, subject.item)):
            Checkout(path).wait_until_saved()
        into = self.target_of(subject)
        head = self.home.tip(self.home.branch_of(subject.item))
        return self._look(subject, neighbours, head, into, self.home.tip(into) if into else None)

    def _look(
        self,
        subject: Subject,
        neighbours: Sequence[Neighbour],
        tip: str | None,
        into: str | None,
        target: str | None,
    ) -> Sight:
        home, known, branch = self.home, subject.known, self.home.branch_of(subject.item)
        if not (head := tip or (known.head and git.commit_of(home.top, known.head))):
            return known if known.merged_as else Sight(trouble=f"Its branch {branch} is gone.")
        loose = self.loose(subject, head) if tip else Loose()
        sight = Sight(
            head=head,
            into=into,
            target=target,
            has_work=head != subject.base,
            unsaved=loose.unsaved,
            edited=loose.edited,
        )
        if not sight.has_work:
            return sight
        if known.merged_as and known.head == head and self._still_merged(known, target):
            facts = {"merged_as": known.merged_as, "guarded": known.guarded}
            return sight.model_copy(update=facts | {"target": known.target and target})
        if not target:
            gone = f"{into}, which it began from, is gone" if into else "It began from no branch"
            trouble = f"{gone}. Name its target with `cruxd merge {subject.item} --into BRANCH`."
            return sight.model_copy(update={"trouble": trouble})
        if merged_as := combining.merged_as(home, target, head):
            return sight.model_copy(update={"merged_as": merged_as})
        if not tip:
            return sight.model_copy(update={"trouble": f"Its branch {branch} is gone."})
        conflicts = combining.combine(home, target, head, subject.base).conflicts
        files = sorted(combining.own_files(home.top, target, head))
        guarded = [name for name in files if paths.guarded(name, self.project.test)]
        foreign = provenance.foreign(home, target, head, subject, neighbours)
        return sight.model_copy(
            update={
                "conflicts": tuple(map(legible, conflicts[:_MOST_NAMES])),
                "guarded": tuple(map(legible, guarded[:_MOST_NAMES])),
                "carries": tuple(sorted({c["item"] for c in foreign if c["item"]})),
            }
        )

    def _still_merged(self, known: Sight, target: str | None) -> bool:
        """Only rewinding the target undoes a merge. One that was made on a forge always stands."""
        if not (known.target and target and known.merged_as) or known.target == target:
            return True
        commit = git.commit_of(self.home.top, known.merged_as)
        return bool(commit and self.home.contains(target, commit))

    def survey(
        self, subjects: Sequence[Subject], neighbours: Sequence[Neighbour]
    ) -> dict[int, Sight]:
        """The sights that have changed. If no branch has moved, this costs a single process."""
        tips, sights = provenance.tips(self.home), {}
        for subject in subjects:
            known, head = subject.known, tips.get(self.home.branch_of(subject.item))
            into = known.into if known.into in tips else self.target_of(subject)
            target = tips.get(into or "")
            settled = not (known.unsaved or known.trouble) and (head or known.head) == known.head
            if settled and head and (target == known.target or not known.has_work):
                sights[subject.item] = known
                continue
            try:
                sights[subject.item] = self._look(subject, neighbours, head, into, target)
            except Refusal as refusal:
                sights[subject.item] = Sight(head=head, into=into, trouble=legible(str(refusal)))
        clashes = self._clashes(sights)
        now = {n: sight.model_copy(update={"clashes": clashes[n]}) for n, sight in sights.items()}
        return {s.item: now[s.item] for s in subjects if now[s.item] != s.known}

    def _clashes(self, sights: dict[int, Sight]) -> dict[int, tuple[int, ...]]:
        """Only branches that change the same file are tried against each other."""
        top, found = self.home.top, dict.fromkeys(sights, tuple[int, ...]())
        open_work = [
            (item, s.into, s.head, combining.own_files(top, s.target, s.head))
            for item, s in sorted(sights.items())
            if s.has_work and s.head and s.target and not (s.merged_as or s.conflicts or s.trouble)
        ]
        for (a, into, head, files), (b, other_into, other, its_files) in combinations(open_work, 2):
            overlap = into == other_into and not files.isdisjoint(its_files)
            if overlap and combining.merge_trees(top, head, other).conflicts:
                found[a] += (b,)
                found[b] += (a,)
        return found
