"""The errands of checks: testing one branch, and surveying all of a project's."""

from functools import partial
from pathlib import Path

from cruxd.config import Config
from cruxd.host.branches.merges import combining
from cruxd.host.checks.looking import Branches
from cruxd.host.checks.testing import Tester
from cruxd.protocol.checks.errands import CheckBranch, Rules, SurveyBranches, Surveyed, Tested
from cruxd.system import paths
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.text import some_of


def rules_of(config: Config, slug: str) -> Rules:
    project = config.project(slug)
    return Rules(fix_rounds=project.fix_rounds, review=project.review)


async def check_branch(state: Path, config: Config, details: CheckBranch) -> Tested:
    return await in_own_thread(partial(_check, state, config, details))


def _check(state: Path, config: Config, asked: CheckBranch) -> Tested:
    branches, subject = Branches(state, config, asked.project), asked.subject
    home, project, rules = branches.home, branches.project, rules_of(config, asked.project)
    if asked.required and not project.test:
        raise Refusal(
            f"The tests gate has no command. Set projects.{asked.project}.test in "
            f"{paths.config_file()}, or leave the gate out."
        )
    sight = branches.look(subject, asked.neighbours)
    if asked.required and sight.trouble:
        raise Refusal(sight.trouble)
    pending = sight.has_work and not (sight.merged_as or sight.trouble)
    wanted = asked.test and project.test and (pending or asked.required) and not sight.conflicts
    if not (wanted and sight.head):
        output = f"Conflicts in {some_of(sight.conflicts)}." if sight.conflicts else ""
        return Tested(sight=sight, rules=rules, output=output)

    commit = sight.head
    if pending and sight.target:
        tree = combining.combine(home, sight.target, sight.head, subject.base).tree
        assert tree
        commit = combining.draft_commit(home, tree, sight.target, sight.head)
    tester = Tester(state, branches.repo, project, config.limits.max_checks)
    try:
        if (failure := tester.failure(commit, subject.item)) is None:
            return Tested(sight=sight, rules=rules, tests="passed")
        alone = tester.failure(sight.target, subject.item) if sight.target else None
    except Refusal as refusal:  # the tests could not run, which says nothing about the work
        if asked.required:
            raise
        return Tested(sight=sight.model_copy(update={"trouble": str(refusal)}), rules=rules)
    return Tested(
        sight=sight, rules=rules, tests="base-failing" if alone else "failed", output=failure
    )


async def survey_branches(state: Path, config: Config, details: SurveyBranches) -> Surveyed:
    def survey() -> Surveyed:
        branches = Branches(state, config, details.project)
        return Surveyed(sights=branches.survey(details.subjects, details.neighbours))

    return await in_own_thread(survey)
