"""Gives a confined worker a git repository of its own.

A worktree's `.git` is a file that points at its entry in the user's repository. In the sandbox that
file is read-only, and the thread's own repository is mounted in the entry's place. The same folder
is therefore a linked worktree to the user and a whole repository to the worker, who may stash,
branch and install hooks there unseen. A submodule's git folder lies below the entry, so the same
holds for it.

Once a worker has had that repository, nothing in it can be trusted. Git runs on it only in the
sandbox, and the settings that may change are in files beside it, which it includes read-only.
"""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from cruxd.host.branches import changes, homecoming, lending, settings
from cruxd.host.branches.checkout import Checkout, Part
from cruxd.host.branches.exchange import Exchange, Standing, mounts, shield
from cruxd.system import files, git_config, paths
from cruxd.system.folders import delete
from cruxd.system.git import GitFailed, common_dir, git
from cruxd.system.sandbox.mounts import Mount

# What git keeps of a merge, rebase or bisect that is under way.
_UNDER_WAY = ("MERGE_*", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_*", "rebase-*", "sequencer")
# Signing needs a key, which a worker must not have. A repack would only copy what is borrowed.
_FIXED = [("commit.gpgsign", "false"), ("tag.gpgsign", "false"), ("gc.auto", "0")]

# Each line of input is a ref with its new and its old value. A ref that the worker has moved, or
# has checked out, stays as it is.
_REFRESH = """
current=$(git symbolic-ref -q HEAD)
while read -r ref new old; do
    [ "$ref" = "$current" ] || git update-ref "$ref" "$new" "$old" </dev/null
done
set -e
[ -z "$tip" ] || git update-ref -m "changed by its owner" "$branch" "$tip"
case $head in
    "") exit 0 ;;
    refs/*) git symbolic-ref HEAD "$head" ;;
    *) git update-ref --no-deref HEAD "$head" ;;
esac
git reset -q
"""


def enter(folder: Path) -> list[Mount]:
    """Readies the thread's own repository, and says what a sandbox for `folder` must mount."""
    if not (checkout := Checkout.holding(folder)):
        return []
    with checkout.locked():
        _set_aside_if_destroyed(checkout)
        for part in checkout.parts():
            shield(part)
            exchange = Exchange(checkout, part)
            _lend(exchange)
            if is_new := not exchange.standing:
                _create(exchange)
            stores = lending.stores(common_dir(part.source) / "objects")
            lending.borrow(exchange.own, [*stores, exchange.lent / "objects"])
            if is_new:
                continue
            # If the last commits cannot be read, they stay as they are for the worker to mend.
            with suppress(GitFailed):
                homecoming.receive(exchange)
                _refresh(exchange)
    return mounts(checkout)


def _set_aside_if_destroyed(checkout: Checkout) -> None:
    own = checkout.own
    if own.exists() and all(os.path.lexists(own / name) for name in ("HEAD", "objects", "refs")):
        return
    checkout.note("exchanged", {})
    if own.exists():
        own.rename(own.with_name(f"destroyed-{time.time_ns()}"))


def _lend(exchange: Exchange) -> None:
    """Brings the read-only side up to date: the user's objects, settings and ignore rules."""
    part, lent = exchange.part, exchange.lent
    (lent / "objects").mkdir(parents=True, exist_ok=True)
    if exchange.checkout.branch:  # a throwaway checkout is gone too soon to need the links
        lending.link_in_time(lending.stores(common_dir(part.source) / "objects"), lent / "objects")
    if part.gitdir != exchange.checkout.entry:
        lending.link_objects([part.gitdir / "objects"], lent / "objects")
    users = settings.read(part.source)
    own = [("core.excludesfile", str(lent / "ignore")), *_FIXED]
    files.write(lent / "config", git_config.as_file([*settings.shared(users), *own]))
    named = dict(users).get("core.excludesfile")
    rules = b""
    for file in (
        part.source / paths.typed(named) if named else paths.config_home() / "git/ignore",
        common_dir(part.source) / "info/exclude",
    ):
        with suppress(OSError):
            rules += file.read_bytes() + b"\n"
    files.write(lent / "ignore", rules)
    if part.gitdir == exchange.checkout.entry:
        changes.ignore_provided(exchange.checkout)


def _shown_refs(exchange: Exchange) -> dict[str, str]:
    """The user's branches and tags. Other threads' branches are left out."""
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    listing = git(exchange.part.source, "for-each-ref", "--format=%(refname) %(objectname)", *kinds)
    refs = dict(line.split(" ") for line in listing.split("\n") if line)
    return {
        ref: commit
        for ref, commit in refs.items()
        if not re.match(r"refs/(heads|remotes/.+)/crux[/-]\d", ref)
    }


def _create(exchange: Exchange) -> None:
    part, branch, shown = exchange.part, exchange.branch, _shown_refs(exchange)
    common, (head, on) = common_dir(part.source), exchange.outer_head()
    tip = head if branch and on == branch else exchange.outer_tip()
    refs = shown | ({branch: tip} if branch and tip else {})
    delete(draft := exchange.checkout.notes / "draft")
    lending.create(
        draft,
        part.gitdir,
        like=common,
        head=on if on and on in refs else head,
        refs=refs,
        config=[("include.path", os.path.relpath(exchange.lent / "config", part.gitdir))],
    )
    _copy_state(part, common, draft)
    if _install(draft, exchange):
        exchange.save(Standing(tip, tip, tip, head, head), shown)
        for pattern in _UNDER_WAY:  # the worker will finish these, in its own repository
            for path in part.gitdir.glob(pattern):
                if path.is_dir():
                    delete(path)
                else:
                    path.unlink()


def _copy_state(part: Part, common: Path, draft: Path) -> None:
    """Copies the index, any unfinished operation and the user's hooks."""
    for pattern in ("index", "sharedindex.*", "info/sparse-checkout", *_UNDER_WAY):
        for path in part.gitdir.glob(pattern):
            copy = draft / path.relative_to(part.gitdir)
            # The index keeps its mtime, by which git knows which cached file times it may trust.
            if path.is_dir():
                shutil.copytree(path, copy)
            else:
                shutil.copy2(path, copy)
    (draft / "hooks").mkdir()
    for hook in common.glob("hooks/*"):
        if hook.is_file() and hook.suffix != ".sample":
            shutil.copy(hook, draft / "hooks")
    if changes.has_gitlinks(draft / "index") and (links := changes.gitlinks(part)):
        unshield = ("update-index", "--no-assume-unchanged", "-z", "--stdin")
        part.git(*unshield, env={"GIT_INDEX_FILE": str(draft / "index")}, records=links)


def _install(draft: Path, exchange: Exchange) -> bool:
    """Moves a new repository into place, unless the worker has made something else of the place."""
    own = exchange.own
    if own == exchange.checkout.own:
        delete(own)  # only a start that was killed can have left one that is not on record
    elif own.resolve() != own or os.path.lexists(own):
        return own.resolve() == own and (own / "HEAD").is_file()
    own.parent.mkdir(parents=True, exist_ok=True)
    draft.rename(own)
    return True


def _refresh(exchange: Exchange) -> None:
    """Shows the worker what the user has done since its last run."""
    part, was = exchange.part, exchange.standing
    assert was
    if exchange.own.resolve() == exchange.own:
        for lock in exchange.own.glob("*.lock"):  # left by a worker that was killed
            with suppress(OSError):
                lock.unlink()
    shown, before = _shown_refs(exchange), exchange.shown()
    (head, on), tip = exchange.outer_head(), exchange.outer_tip()
    if tip and was.tip and was.tip != was.agreed and not part.contains(tip, was.tip):
        # The two have diverged, so the worker keeps its branch, and can merge the user's.
        shown["refs/heads/owner"], tip = tip, None
    moved = [
        f"{ref} {at} {before.get(ref, '')}" for ref, at in shown.items() if at != before.get(ref)
    ]
    new_head = "" if head == was.head else on if on == exchange.branch and tip else head
    if moved or new_head or tip not in (None, was.own):
        variables = {"branch": exchange.branch or "", "tip": tip or "", "head": new_head or ""}
        exchange.run(_REFRESH, variables, moved)
    exchange.save(Standing(tip or was.agreed, tip or was.tip, tip or was.own, head, head), shown)
