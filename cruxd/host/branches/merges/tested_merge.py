"""Lands branches on a target, which moves only forward, and only to a tree that has passed.

All the branches are merged one after another and tested once. If that fails, each half is landed
in the same way, until the branch at fault stands alone. Nothing needs to be recorded on the way:
after a kill the merge starts again, and finds that the target already has what was landed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cruxd.host.branches import submodules
from cruxd.host.branches.merges import combining, target
from cruxd.host.branches.repository import Repository
from cruxd.system.errors import Refusal
from cruxd.system.text import some_of

_TRIES = 3


@dataclass(frozen=True)
class Branch:
    item: int
    head: str
    base: str | None
    message: str
    squash: bool = False


@dataclass(frozen=True)
class Result:
    status: Literal["merged", "already", "conflict", "failed", "refused"]
    detail: str = ""
    commit: str | None = None  # the commit of the target that brought the work in
    target: str | None = None  # the commit that it was tried on
    conflicts: tuple[str, ...] = ()
    at_fault: bool = False  # it was this branch that failed, and not what lies under it


@dataclass
class Merge:
    home: Repository
    into: str
    test: Callable[[str, int], str | None]  # takes a commit and a thread, and gives the failure
    progress: Callable[[str], None] = lambda _text: None
    results: dict[int, Result] = field(default_factory=dict)
    _failures: dict[str, str] = field(default_factory=dict)  # by tree

    def land(self, branches: Sequence[Branch]) -> dict[int, Result]:
        self._committer = combining.Committer(self.home)
        with self.home.lock("merge") as self._lock:
            self._land(branches)
            # A branch that mends a failing target clears the way for those that came before it.
            if any(result.status == "merged" for result in self.results.values()):
                blameless = [b for b in branches if self._failed(b) and not self._at_fault(b)]
                if blameless:
                    self._land(blameless)
        for branch in filter(self._at_fault, branches):
            self._excuse(branch, branches)
        return self.results

    def _failed(self, branch: Branch) -> bool:
        return self.results[branch.item].status == "failed"

    def _at_fault(self, branch: Branch) -> bool:
        return self.results[branch.item].at_fault

    def _land(self, branches: Sequence[Branch]) -> None:
        try:
            if self._land_together(branches):
                return
        except Refusal as refusal:  # halving also finds the one branch that is refused
            if len(branches) == 1:
                self.results[branches[0].item] = Result("refused", str(refusal))
                return
        half = len(branches) // 2
        self._land(branches[:half])
        self._land(branches[half:])

    def _land_together(self, branches: Sequence[Branch]) -> bool:
        """Gives every branch its result, or returns False if the combination must be halved."""
        for _ in range(_TRIES):
            base = self.home.existing_tip(self.into)
            commit, results = self._chain(base, branches)
            merged = [item for item, result in results.items() if result.status == "merged"]
            if merged:
                if dangling := submodules.dangling(self.home, base, commit):
                    raise Refusal(dangling)
                target.clear_checkout(self.home, self.into, base, commit)  # before a long test
                self.progress(f"testing {self.into} with {some_of(f'#{n}' for n in merged)}")
                if (failure := self._failure(commit, merged[0])) is not None:
                    if len(branches) > 1:
                        return False
                    results = {merged[0]: self._blame(base, merged[0], failure)}
                elif not target.advance(self.home, self.into, base, commit, self._lock):
                    continue
            self.results |= results
            return True
        busy = (
            f"{self.into} moved during each of {_TRIES} tests of the merge. Try when it is quiet."
        )
        self.results |= dict.fromkeys((branch.item for branch in branches), Result("refused", busy))
        return True

    def _chain(self, base: str, branches: Sequence[Branch]) -> tuple[str, dict[int, Result]]:
        """Commits each merge on top of the last, leaving out the branches that conflict."""
        top, tip, last_tree = self.home.top, base, combining.tree_of(self.home.top, base)
        results: dict[int, Result] = {}
        for branch in branches:
            if found := combining.merged_as(self.home, base, branch.head):
                results[branch.item] = Result("already", commit=found, target=base)
                continue
            inherited = branch.base and combining.fork_of(top, base, branch.base) != branch.base
            tree, conflicts = combining.combine(
                self.home, tip, branch.head, branch.base if inherited else None
            )
            if tree in (None, last_tree) and self._is_carried(branch, branches, results):
                results[branch.item] = Result("already", commit=tip, target=tip)
                continue
            if tree is None:
                detail = f"Conflicts in {some_of(conflicts)}."
                results[branch.item] = Result("conflict", detail, None, tip, conflicts, True)
                continue
            parents = (tip,) if branch.squash else (tip, branch.head)
            tip, last_tree = self._committer.commit(tree, branch.message, *parents), tree
            results[branch.item] = Result("merged", commit=tip, target=tip)
        return tip, results

    def _is_carried(
        self, branch: Branch, branches: Sequence[Branch], results: dict[int, Result]
    ) -> bool:
        """Whether a branch that builds on this one has just brought it in."""
        earlier = (b for b in branches if b.item in results and results[b.item].status == "merged")
        return any(self.home.contains(other.head, branch.head) for other in earlier)

    def _failure(self, commit: str, item: int) -> str | None:
        """Halving comes back to trees that have failed, and one merge tests each only once."""
        tree = combining.tree_of(self.home.top, commit)
        if tree not in self._failures and (failure := self.test(commit, item)) is not None:
            self._failures[tree] = failure
        return self._failures.get(tree)

    def _blame(self, base: str, item: int, failure: str) -> Result:
        self.progress(f"testing {self.into} by itself")
        alone = self._failure(base, item)
        if alone is not None:
            failure += f"\n{self.into} fails by itself as well."
        return Result("failed", failure, target=base, at_fault=alone is None)

    def _excuse(self, branch: Branch, branches: Sequence[Branch]) -> None:
        """A branch that builds on a culprit fails with it, and its own worker can do nothing."""
        for other in filter(self._at_fault, branches):
            if other.head != branch.head and self.home.contains(branch.head, other.head):
                detail = f"It builds on #{other.item}, which was not merged. Merge that first."
                result = self.results[branch.item]
                self.results[branch.item] = replace(
                    result, status="refused", detail=detail, at_fault=False
                )
                return
