"""Brings a confined worker's commits into the user's repository, losing none of either side's.

Every step may be killed and repeated: the record of the exchange is written last.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cruxd.host.branches.changes import GITLINK
from cruxd.host.branches.checkout import Checkout, Part
from cruxd.host.branches.exchange import Exchange, Standing, shield
from cruxd.host.branches.repository import IDENTITY, NO_HOOKS, refs_of
from cruxd.system.git import GitFailed, commit_of, common_dir, git

_BARE = ("objects", "refs")
_FETCH = (
    *(*NO_HOOKS, "-c", "protocol.file.allow=always", "-c", "protocol.version=2", "fetch"),
    *("--quiet", "--no-auto-gc", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no"),
)
# All stashes but the newest are only entries of a reflog, which a fetch does not see.
_NAME_STASHES = """
for stash in $(git rev-list -g refs/stash -- 2>/dev/null); do
    git update-ref "refs/stashes/$stash" "$stash" || exit
done
"""


def bring_home(checkout: Checkout) -> None:
    """Updates the thread's branch, and the worktree as the user sees it. Hold its lock."""
    if checkout.recall("about").get("retired"):
        return
    if checkout.own.exists():
        _disarm(checkout)
    for part in (*checkout.modules(), checkout.main):
        if (exchange := Exchange(checkout, part)).standing:
            receive(exchange)
        if part.gitdir != checkout.entry:
            _keep(checkout, part, [part.head()])


def _disarm(checkout: Checkout) -> None:
    """Renames a repository that a worker has put in a monorepo's project folder, or above it.

    That folder is where the user is sent, and git there would take the nearest for the real one.
    """
    prefix = Path(checkout.recall("about").get("prefix", "."))
    for folder in (checkout.top / below for below in (prefix, *prefix.parents) if below.parts):
        is_bare = (folder / "commondir").exists() or all((folder / n).exists() for n in _BARE)
        for path in (folder / ".git", *[folder / "HEAD"] * is_bare):
            if folder.resolve() == folder and os.path.lexists(path):
                path.rename(f"{path}.set-aside-{os.urandom(3).hex()}")


def keep_side_work(checkout: Checkout) -> None:
    """Saves the worker's other branches and its stashes, before its repository is deleted."""
    for part in (*checkout.modules(), checkout.main):
        if (exchange := Exchange(checkout, part)).standing:
            exchange.run(_NAME_STASHES, {}, [])
            shown = set(exchange.shown().values())
            _keep(checkout, part, [at for at in exchange.fetch().values() if at not in shown])
            _copy_large_files(exchange)
        if part.gitdir != checkout.entry:
            _keep(checkout, part, part.git("rev-parse", "--all").split())


def _keep(checkout: Checkout, part: Part, commits: Sequence[str | None]) -> None:
    """Gives a ref in the user's repository to each of these commits that has none there."""
    if not (checkout.branch and (part.source / ".git").exists()):
        return
    for commit in filter(None, dict.fromkeys(commits)):
        known = commit_of(part.source, commit)
        if known and not git(part.source, "rev-list", "-1", commit, "--not", "--glob=refs"):
            continue
        refspec = f"+{commit}:{refs_of(checkout.branch)}/kept-{commit[:12]}"
        git(part.source, *_FETCH, str(part.gitdir), refspec, env=IDENTITY)


def receive(exchange: Exchange) -> None:
    was, part = exchange.standing, exchange.part
    assert was
    if exchange.has_news():
        found = exchange.fetch("HEAD", *filter(None, [exchange.branch]))
        head, own = found.get("HEAD", was.head), found.get(exchange.branch or "")
        # Commits that carry the thread's branch further are its work, whatever they are called.
        tip = exchange.branch and (own or was.tip)
        is_users = head in exchange.shown().values()
        if exchange.branch and not is_users and (own is None or part.contains(head, own)):
            tip = head
        _copy_large_files(exchange)
        agreed = was.agreed
        at, on = exchange.outer_head()
        if not on and at != was.head:  # the user has committed there, on no branch
            _keep(exchange.checkout, part, [at])
        if tip and _take_in(exchange, was, tip):
            agreed = tip
        _check_out(exchange, head, on_branch=head == tip == agreed)
        exchange.save(was := Standing(agreed, tip, own, head, head))
    if (now := part.head()) and now != was.files:
        _catch_up(part, was.files, now)
        exchange.save(replace(was, files=now))


def _take_in(exchange: Exchange, was: Standing, theirs: str) -> bool:
    """Makes the user's branch account for the worker's. False if their commits conflict."""
    part, branch, ours = exchange.part, exchange.branch, exchange.outer_tip()
    assert branch
    kept = refs_of(branch.removeprefix("refs/heads/"))
    if ours and theirs in (ours, was.agreed):
        return True
    if ours is None or part.contains(theirs, ours):
        new = theirs
    elif ours == was.agreed:  # the worker rebased or reset, and the old commits stay under a ref
        part.git("update-ref", f"{kept}/replaced-{ours[:12]}", ours, env=IDENTITY)
        new = theirs
    elif part.contains(ours, theirs):
        return True
    else:
        try:
            # A merge driver must run among the user's files, and not among the worker's.
            at_home = replace(part, work=part.source)
            tree = at_home.git("merge-tree", "--write-tree", ours, theirs)
        except GitFailed:  # they conflict, or git is older than 2.38
            part.git("update-ref", f"{kept}/conflicting-{theirs[:12]}", theirs, env=IDENTITY)
            return False
        message = ("-m", "Merge the owner's commits with the worker's")
        new = part.git("commit-tree", *message, "-p", theirs, "-p", ours, tree, env=IDENTITY)
    reason = ("-m", "cruxd: the worker's commits")
    part.git("update-ref", *reason, branch, new, ours or "", env=IDENTITY)
    return True


def _check_out(exchange: Exchange, head: str, *, on_branch: bool) -> None:
    """Points the user's view of the worktree at the worker's HEAD. No file is touched."""
    part = exchange.part
    if on_branch and exchange.branch:
        part.git("symbolic-ref", "HEAD", exchange.branch, env=IDENTITY)
    else:
        part.git("update-ref", "--no-deref", "HEAD", head, env=IDENTITY)
    # The new index is shielded before any other git can see it.
    index, draft = part.gitdir / "index", part.gitdir / "index.cruxd"
    draft.with_suffix(".cruxd.lock").unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        shutil.copy2(index, draft)
    env = {"GIT_INDEX_FILE": str(draft)}
    sparse = (part.gitdir / "info/sparse-checkout").exists()
    # Only `reset` knows that a file outside a sparse checkout is not a deleted one.
    refill = ("reset", "-q", head, "--", ".") if sparse else ("read-tree", "--reset", head)
    part.git(*refill, env=env)
    shield(part, draft)
    draft.replace(index)


def _catch_up(part: Part, old: str, new: str) -> None:
    """Applies commits that the user made elsewhere to those files that nobody has changed here."""
    fields = part.git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
    added, deleted, entries = [], set(), {}
    for facts, name in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, blob, _, kind = facts[1:].split(" ")
        if kind == "D":
            deleted.add(name)
        if kind == "A":
            added.append(name)
        elif GITLINK not in (old_mode, new_mode):
            entries[name] = f"{old_mode} {blob}\t{name}"
    with tempfile.TemporaryDirectory(prefix="cruxd-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        part.git("update-index", "-z", "--index-info", env=env, records=entries.values())
        part.git("update-index", "-q", "--refresh", env=env)
        changed = part.git("diff-files", "--name-only", "-z", env=env).split("\0")
    untouched = entries.keys() - changed
    if fields:
        names = ("--pathspec-from-file=-", "--pathspec-file-nul")
        part.git("--literal-pathspecs", "reset", "-q", new, *names, records=fields[1::2])
        shield(part)
    for name in untouched & deleted:
        if (path := part.work / name).parent.resolve() == path.parent:
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()
    wanted = (untouched - deleted) | {name for name in added if _is_free(part.work, name)}
    # Only the files of a sparse checkout that belong in it are listed as changed.
    stale = part.git("diff-files", "--name-only", "-z").split("\0") if wanted else []
    if wanted := wanted.intersection(stale):
        part.git("checkout-index", "--force", "-u", "-z", "--stdin", records=wanted)


def _is_free(top: Path, name: str) -> bool:
    """Whether a file can be made there without replacing anything."""
    path = top / name
    in_the_way = (
        p for p in path.parents if os.path.lexists(p) and (p.is_symlink() or not p.is_dir())
    )
    return not os.path.lexists(path) and not any(in_the_way)


def _copy_large_files(exchange: Exchange) -> None:
    """Copies the Git LFS objects that the worker made. Each must match the hash that names it."""
    source, store = exchange.own / "lfs/objects", common_dir(exchange.part.source) / "lfs/objects"
    if source.resolve() != source:
        return
    for folder, _, names in os.walk(source):
        for name in filter(re.compile("[0-9a-f]{64}").fullmatch, names):
            file, copy = Path(folder, name), store / name[:2] / name[2:4] / name
            if copy.exists() or file.is_symlink() or not file.is_file():
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft = shutil.copyfile(file, copy.with_suffix(".cruxd"))
            with open(draft, "rb") as stored:
                whole = hashlib.file_digest(stored, "sha256").hexdigest() == name
                os.fsync(stored.fileno())
            if whole:
                draft.replace(copy)
            else:
                draft.unlink()
