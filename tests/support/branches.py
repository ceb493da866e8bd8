"""A host's branch errands on a real repository, with a Python function in place of the tests."""

import anyio

from cruxd.config import Config
from cruxd.host import link
from cruxd.host.branches import project_commands
from cruxd.host.branches.making import worktrees
from cruxd.host.branches.merges.diffs import diff_branch
from cruxd.host.branches.merges.merging import merge_branches
from cruxd.host.checks.checking import check_branch, survey_branches
from cruxd.protocol.branches.diffs import DiffBranch
from cruxd.protocol.branches.merging import MergeBranches, Wanted
from cruxd.protocol.checks.errands import CheckBranch, Neighbour, Sight, Subject, SurveyBranches


class Workshop:
    """It remembers of each thread what the server would."""

    def __init__(self, repo, monkeypatch, test="the tests"):
        self.repo, self.state = repo, repo.parent / "state"
        self.config = Config.model_validate(
            {"projects": {"web": {"repo": str(repo), "test": test}}}
        )
        self.bases, self.known, self.dropped = {}, {}, set()
        self.tests, self.progress = lambda folder: None, []
        self.state.mkdir(exist_ok=True)
        monkeypatch.setattr(project_commands, "failure_of", self._failure_of)

    async def _failure_of(self, state, project, name, command, folder):
        return await anyio.to_thread.run_sync(self.tests, folder)

    def thread(self, item, base=None):
        """Makes the thread's worktree, and returns it."""
        path = self.state / "worktrees/web" / str(item)
        self.bases[item] = worktrees.ensure(self.repo, path, f"crux/{item}", base, ours=False)
        return path

    def _subject(self, item):
        return Subject(item=item, base=self.bases[item], known=self.known.get(item, Sight()))

    def _do(self, task, kind, **fields):
        async def hear(op):
            self.progress.append(op.text)

        async def main():
            link.CURRENT.set(link.Link(hear))
            return await task(
                self.state, self.config, kind(project="web", neighbours=near, **fields)
            )

        near = [
            Neighbour(
                item=n, base=base, head=self._subject(n).known.head, dropped=n in self.dropped
            )
            for n, base in self.bases.items()
        ]
        return anyio.run(main)

    def merge(self, *items, expect=None, **fields):
        wanted = [Wanted(subject=self._subject(n), title="it", expect=expect) for n in items]
        return self._do(
            merge_branches, MergeBranches, job="a" * 12, wanted=wanted, **fields
        ).results

    def diff(self, item, **fields):
        return self._do(diff_branch, DiffBranch, subject=self._subject(item), **fields)

    def check(self, item):
        tested = self._do(check_branch, CheckBranch, subject=self._subject(item), test=True)
        self.known[item] = tested.sight
        return tested

    def survey(self):
        subjects = [self._subject(item) for item in self.bases]
        self.known |= self._do(survey_branches, SurveyBranches, subjects=subjects).sights
        return self.known
