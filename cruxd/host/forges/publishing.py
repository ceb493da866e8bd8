"""Pushes a thread's branch, opens or updates its pull request, and answers there.

Each step looks before it writes, so the whole can be repeated after a crash at any point.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from cruxd.config import Config
from cruxd.host import places
from cruxd.host.branches.merges.combining import fork_of, merge_trees, tree_of
from cruxd.host.forges import markup, pushing
from cruxd.host.forges.client import ForgeDown, Rejected
from cruxd.host.forges.connecting import connect
from cruxd.host.forges.interface import Described, Forge
from cruxd.host.forges.pushing import Remote
from cruxd.protocol.forges.errands import PublishBranch, Published, Pull, Pushes
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.git import commit_of
from cruxd.system.text import clean, one_line

# A repeat of a slow errand waits for the first, or both could find that nothing was posted yet.
_TURNS: WeakValueDictionary[int, anyio.Lock] = WeakValueDictionary()


class _Stale(Refusal):
    """The branch has left the commit that was asked for."""


class _Diverged(Refusal):
    """Others' commits on the remote's branch cannot be merged into the thread's."""


class _Unchecked(Exception):
    """The checks have not run on the commit to push, such as a merge of what others pushed."""


@dataclass(frozen=True)
class _Base:
    """The remote's branch that the work is to be merged into, and where the thread began."""

    name: str
    tip: str
    began_at: str


@dataclass
class _Progress:
    """What is known so far. The server is told of it however the errand ends."""

    head: str | None
    pushes: Pushes
    pull: Pull | None = None


async def publish_branch(state: Path, config: Config, details: PublishBranch) -> Published:
    done = _Progress(details.head, details.pushes)
    try:
        async with _TURNS.setdefault(details.item, anyio.Lock()):
            opened = await _publish(state, config, details, done)
    except ForgeDown as down:
        return Published(status="later", detail=str(down), retry_in=down.retry_in, **vars(done))
    except _Stale as stale:
        return Published(status="stale", detail=str(stale), **vars(done))
    except _Unchecked:
        return Published(status="unchecked", **vars(done))
    except _Diverged as diverged:
        return Published(status="diverged", detail=str(diverged), **vars(done))
    except Refusal as refusal:
        return Published(status="refused", detail=clean(str(refusal)), **vars(done))
    return Published(status="opened" if opened else "updated", **vars(done))


async def _publish(state: Path, config: Config, asked: PublishBranch, done: _Progress) -> bool:
    async with connect(state, config, asked.project) as connection:
        forge, remote = connection.forge, connection.remote
        await in_own_thread(partial(_settle_head, remote, asked, done))
        found = await forge.pull(asked.number) if asked.number else None
        if found and found.pull.state != "open":
            if asked.automatic:  # The next look at the forge deals with its end.
                raise _Stale(f"The pull request is {found.pull.state}.")
            found = None
        default = (await forge.repo()).default_branch
        worktree = places.worktree_path(state, asked.project, asked.item)
        onto = found.pull.base if found else None
        assert done.head
        base = await in_own_thread(partial(_choose_base, remote, asked, done.head, onto, default))
        await in_own_thread(partial(_push, remote, worktree, asked, done, base))
        assert done.pushes.branch
        done.pull = await _describe(forge, asked, found, done.pushes.branch, base.name)
        if asked.answer:
            mark = markup.marker(asked.key, asked.answer.run)
            if not any(c.text.startswith(mark) for c in await forge.comments(done.pull.number)):
                text = markup.answer(asked.key, asked.answer, done.head)
                await forge.comment(done.pull.number, text)
        return found is None


def _settle_head(remote: Remote, asked: PublishBranch, done: _Progress) -> None:
    """Fixes the commit to push before anything can fail, so that a later try pushes no other."""
    home, branch = remote.home, remote.home.branch_of(asked.item)
    tip = home.existing_tip(branch)
    if asked.head and asked.head != tip and not _only_took_in(remote, asked, tip):
        raise _Stale(f"{branch} is at {tip[:12]}, not {asked.head[:12]}. Check its new commits.")
    done.head = tip


def _only_took_in(remote: Remote, asked: PublishBranch, tip: str) -> bool:
    """Whether an interrupted try left the branch here, by taking in what others had pushed."""
    home = remote.home
    if not (asked.head and commit_of(home.top, asked.head) and home.contains(tip, asked.head)):
        return False
    theirs = asked.pushes.branch and remote.tip(asked.pushes.branch)
    if not theirs or not home.contains(tip, theirs):
        return False
    return merge_trees(home.top, asked.head, theirs).tree == tree_of(home.top, tip)


def _choose_base(
    remote: Remote, asked: PublishBranch, head: str, onto: str | None, default: str
) -> _Base:
    """Refuses a branch that has nothing to offer, or that would publish the user's own commits."""
    home, local = remote.home, remote.home.branch_of(asked.item)
    origin = home.origin(local)
    trunk = origin.trunk if origin else None
    for name in filter(None, (onto, trunk, default)):
        if tip := remote.tip(name):
            break
    else:
        raise Refusal(f"{remote.name} has no branch {default} to merge into. Push it first.")
    if not onto and home.contains(tip, head):
        raise Refusal(f"{local} has no commit that {remote.name}'s {name} lacks.")
    began_at = (origin.base if origin else asked.began_at) or tip
    borrowed = [fork_of(home.top, began_at, head)]
    if trunk and (here := home.tip(trunk)) and not home.contains(here, head):
        borrowed.append(fork_of(home.top, here, head))  # Its worker may have merged that branch.
    if private := remote.unpublished(borrowed, tip):
        raise Refusal(
            f"{local} has commits that are not its own, and that {remote.name} lacks: "
            f"{one_line('; '.join(private), 200)}.\nPush those first, or they would be published."
        )
    return _Base(name, tip, began_at)


def _push(
    remote: Remote, worktree: Path, asked: PublishBranch, done: _Progress, base: _Base
) -> None:
    assert done.head
    home, local = remote.home, remote.home.branch_of(asked.item)
    branch = asked.pushes.branch or local
    there = remote.tip(branch)
    found_there = None if asked.pushes.branch else there  # before cruxd had pushed anything
    if found_there and not pushing.share_work(
        home, done.head, found_there, base.began_at, base.tip
    ):
        branch = f"{local}-{asked.key[:6]}"  # Another user's thread has the same number.
        there = remote.tip(branch)
    ours, theirs = asked.pushes.ours, asked.pushes.theirs
    # After a crash this may be cruxd's own push. To take it for another's costs at most a merge.
    if there and there not in ours:
        theirs = there
    done.pushes = Pushes(branch=branch if there else asked.pushes.branch, ours=ours, theirs=theirs)

    # A worker may have rewritten its commits. They may be replaced, but nobody else's may.
    if there and theirs and home.contains(there, theirs) and not home.contains(done.head, theirs):
        if not (merge := pushing.take_in(home, local, worktree, done.head, there)):
            raise _Diverged(f"Others have pushed commits to {branch} that conflict with {local}.")
        done.head = merge
    if there != done.head:
        if asked.automatic and (files := pushing.ci_files(home, done.head, base.tip, there)):
            raise Refusal(
                f"{local} changes CI files, which would run with the repo's secrets: "
                f"{one_line(', '.join(files), 300)}.\nRead them with `cruxd diff {asked.item}`."
            )
        if done.head != asked.checked:
            raise _Unchecked
        remote.push(done.head, branch, there)
    if ours[-1:] != (done.head,):
        ours = (*ours, done.head)
    done.pushes = Pushes(branch=branch, ours=ours, theirs=theirs)


async def _describe(
    forge: Forge, asked: PublishBranch, found: Described | None, branch: str, base: str
) -> Pull:
    """Opens the pull request, unless the branch has one, as it does after a crash."""
    if not found:
        listed = await forge.open_pulls()
        found = next((d for d in listed if d.pull.branch == branch and not d.from_fork), None)
    if found:
        if (body := markup.description(asked, found.body)) != found.body:
            await forge.describe(found.pull.number, body)
        return found.pull
    title, body = markup.title(asked), markup.description(asked)
    try:
        return await forge.open_pull(branch, base, title, body, asked.draft)
    except Rejected as rejected:
        # The forge was still carrying out an earlier try when this one looked.
        if "already exists" in str(rejected):
            raise ForgeDown(str(rejected), 2) from None
        raise
