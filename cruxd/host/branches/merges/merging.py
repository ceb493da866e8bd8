"""The merge errand: decides which branches may be tried and on what target, and lands them."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.from_thread

from cruxd.config import Config
from cruxd.host import link
from cruxd.host.branches import submodules
from cruxd.host.branches.merges import combining, provenance, target
from cruxd.host.branches.merges.tested_merge import Branch, Merge, Result
from cruxd.host.checks.checking import rules_of
from cruxd.host.checks.looking import Branches
from cruxd.host.checks.testing import Tester
from cruxd.protocol.branches.merging import Landed, Landings, MergeBranches, MergeProgress, Wanted
from cruxd.system import git
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.text import legible, one_line, some_of


async def merge_branches(state: Path, config: Config, details: MergeBranches) -> Landings:
    if details.by_lead:
        config.require_lead_may(details.project, "merge")
    results = await in_own_thread(partial(_merge, state, config, details))
    return Landings(results=results, rules=rules_of(config, details.project))


def _merge(state: Path, config: Config, asked: MergeBranches) -> dict[int, Landed]:
    branches, results = Branches(state, config, asked.project), {}
    by_target: dict[str, list[Branch]] = defaultdict(list)
    remarks: dict[int, list[str]] = defaultdict(list)
    tips = provenance.tips(branches.home)
    for wanted in asked.wanted:
        item = wanted.subject.item
        try:
            into = asked.into or _default_target(branches, wanted, asked.checked_out)
            branch = _admit(branches, tips, wanted, into, asked, remarks[item])
            by_target[into].append(branch)
        except Refusal as refusal:
            results[item] = Landed(status="refused", detail=legible(str(refusal)))

    # Someone is waiting for a merge, so its tests do not queue behind those of the checks.
    tester = Tester(state, branches.repo, branches.project)
    for into, admitted in by_target.items():
        progress = partial(_report, asked.job)
        found = Merge(branches.home, into, tester.failure, progress).land(admitted)
        landed_last = [item for item, result in found.items() if result.status == "merged"][-1:]
        if landed_last and target.has_merge_hook(branches.home):
            remarks[landed_last[0]].append("The repo's post-merge hook was not run.")
        for branch in admitted:
            result = found[branch.item]
            landed = _landed(branches, into, branch, result, remarks[branch.item])
            if branch.squash and result.status == "merged":
                landed = landed.model_copy(update={"carried": _carried(branches, branch, asked)})
            results[branch.item] = landed
    return results


def _carried(branches: Branches, branch: Branch, asked: MergeBranches) -> dict[int, str]:
    """The other threads that a squash has merged too. Git keeps no trace of them."""
    named = {wanted.subject.item: wanted.subject for wanted in asked.wanted}
    others = set(named[branch.item].known.carries) - named.keys()
    return {
        other.item: other.head
        for other in asked.neighbours
        if other.item in others and other.head and branches.home.contains(branch.head, other.head)
    }


def _report(job: str, text: str) -> None:
    async def tell() -> None:
        with anyio.move_on_after(2), suppress(Refusal, Unreachable):  # the merge goes on without it
            await server.call(MergeProgress(job=job, text=text))

    server = link.CURRENT.get()
    anyio.from_thread.run(tell)


def _default_target(branches: Branches, wanted: Wanted, here: str | None) -> str:
    """The branch that the thread began from, provided that it is the one checked out."""
    home, item = branches.home, wanted.subject.item
    into = branches.target_of(wanted.subject)
    if into and (here == into if here else target.checkouts_of(home, into)):
        return into
    now = here or git.branch(home.top)
    began = f"#{item} began from {into}" if into else f"#{item} began from no branch"
    found = f"{now} is checked out" if now else f"{home.top} has a detached HEAD"
    raise Refusal(
        f"{began}, but {found}. Name the branch to merge into with --into.\n"
        f"`cruxd diff {item} --into BRANCH` first shows what that branch would gain."
    )


def _admit(
    branches: Branches,
    tips: dict[str, str],
    wanted: Wanted,
    into: str,
    asked: MergeBranches,
    remarks: list[str],
) -> Branch:
    """Refuses a branch whose merge would leave work out, or bring in what must stay out."""
    home, subject = branches.home, wanted.subject
    branch = home.branch_of(subject.item)
    if into == branch:
        raise Refusal(f"{branch} cannot be merged into itself. Name another branch with --into.")
    head, tip = (tips.get(name) or home.existing_tip(name) for name in (branch, into))
    if wanted.expect and not head.startswith(wanted.expect):
        raise Refusal(
            f"{branch} is at {head[:12]}, not {wanted.expect[:12]}. Check its new commits."
        )
    loose = branches.loose(subject, head)
    if loose.unsaved:
        raise Refusal(
            f"{loose.unsaved} A merge would leave that out.\n"
            f"Commit it on {branch} in {loose.worktree}, or have the thread do so, and merge again."
        )
    foreign = provenance.foreign(home, tip, head, subject, asked.neighbours)
    dropped = {other.item for other in asked.neighbours if other.dropped}
    if makers := sorted({c["item"] for c in foreign if c["item"] and c["item"] in dropped}):
        raise Refusal(
            f"{branch} has commits of {some_of(f'#{n}' for n in makers)}, which was dropped.\n"
            f"Start #{subject.item} again with `cruxd spawn {subject.item} --fresh --base {into}`, "
            f"or take the other back with `cruxd accept {makers[0]} --reopen`."
        )
    if snapshots := [c for c in foreign if (c["author"], c["subject"]) == provenance.SNAPSHOT]:
        raise Refusal(
            f"{branch} has {snapshots[0]['commit'][:12]}, a snapshot that nobody committed."
            f"\nRebase it out in {loose.worktree or 'a checkout'}, and merge again."
        )
    if foreign:
        remarks.append(f"It brought in {len(foreign)} commit(s) that are not the thread's own.")
    if loose.untracked:
        names = some_of(loose.untracked, 5)
        remarks.append(f"Untracked files were left out: {names}. They stay in {loose.worktree}.")
    message = f"Merge {branch}: {one_line(wanted.title, 50)}"
    squash = asked.squash
    if not squash and combining.signs(home) and combining.has_unsigned(home, tip, head):
        squash = True
        remarks.append("It was squashed into one signed commit, as it had unsigned ones.")
    if squash:
        message = f"{one_line(wanted.title, 72)}\n\nSquashed from {branch} at {head[:12]}."
    return Branch(subject.item, head, subject.base, message, squash)


def _landed(
    branches: Branches, into: str, branch: Branch, result: Result, remarks: list[str]
) -> Landed:
    detail = result.detail
    if result.status == "already":
        detail = f"{into} already has {branches.home.branch_of(branch.item)}."
    elif result.status == "merged" and result.commit:
        unpushed = submodules.unpushed(branches.home, f"{result.commit}^", result.commit)
        detail = " ".join(filter(None, [*remarks, unpushed]))
    # After a fast-forward, no commit but the branch's own brought the work in.
    commit = None if result.commit == branch.head else result.commit
    return Landed(
        status=result.status,
        detail=legible(detail),
        commit=commit,
        target=result.target,
        conflicts=tuple(map(legible, result.conflicts[:50])),
        at_fault=result.at_fault,
        into=into,
        head=branch.head,
        tested=bool(branches.project.test) and result.status in ("merged", "failed"),
    )
