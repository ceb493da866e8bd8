"""Fills a checkout's submodules from the user's own, and checks what a merge does to them.

Only a submodule that the user has checked out is filled, and never from an address that a commit
names, because a worker may have written that commit.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cruxd.host.branches import lending, settings
from cruxd.host.branches.changes import GITLINK
from cruxd.host.branches.checkout import Checkout, Part
from cruxd.host.branches.repository import NO_HOOKS, Repository
from cruxd.system import files, git_config
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete
from cruxd.system.git import GitFailed, ask, commit_of, common_dir, git, git_dir

_FILLING = "cruxd-filling"  # This file is in a submodule's git folder until it is checked out.


def declared(top: Path) -> dict[str, str]:
    """The name of each submodule of the user's checkout, by its path."""
    if not (top / ".gitmodules").is_file():
        return {}
    paths = ("config", "-z", "-f", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    names = {
        path: key.removeprefix("submodule.").removesuffix(".path")
        for key, path in git_config.parse(ask(top, *paths))
    }
    return {
        path: name
        for path, name in names.items()
        if not any(Path(text).is_absolute() or ".." in Path(text).parts for text in (path, name))
    }


def fill(checkout: Checkout, parent: Part | None = None) -> None:
    """Checks out each submodule that is still empty, and those within it."""
    parent = parent or checkout.main
    for path, name in declared(parent.source).items():
        part = Part(parent.work / path, parent.gitdir / "modules" / name, parent.source / path)
        known, key = checkout.recall("modules"), str(part.work.relative_to(checkout.top))
        if key not in known:
            entry = parent.git("--literal-pathspecs", "ls-files", "--stage", "--", path).split()
            there = part.work.is_dir() and part.work.resolve() == part.work
            if not (entry[:1] == [GITLINK] and there and (part.source / ".git").exists()):
                continue
            if not any(part.work.iterdir()) or (part.gitdir / _FILLING).exists():
                _clone(part, entry[1])
            elif git_dir(part.work) != part.gitdir or not part.gitdir.is_dir():
                continue
            checkout.note("modules", known | {key: str(part.gitdir.relative_to(checkout.entry))})
        if part in checkout.modules():
            _link(part)
            lending.borrow(part.gitdir, lending.stores(common_dir(part.source) / "objects"))
            fill(checkout, part)


def _link(part: Part) -> None:
    """Points a submodule's `.git` at its git folder, which moves if the user's repository does."""
    wanted, link = b"gitdir: " + os.fsencode(part.gitdir) + b"\n", part.work / ".git"
    with suppress(FileNotFoundError), files.open_plain(link) as file:
        if file.read(len(wanted) + 1) == wanted:
            return
    if not link.is_dir():
        files.publish(link, wanted, mode=0o644)


def _clone(part: Part, commit: str) -> None:
    if not commit_of(part.source, commit):
        with suppress(GitFailed):
            git(part.source, *NO_HOOKS, "fetch", "--quiet", "--recurse-submodules=no")
    if not commit_of(part.source, commit):
        raise Refusal(
            f"The submodule {part.source} lacks the commit {commit[:12]}, which is needed."
            "\nFetch it there, and try again."
        )
    if (part.gitdir / "HEAD").exists() and not (part.gitdir / _FILLING).exists():
        commit = part.head() or commit  # its folder was deleted, and its commits must stay
    else:
        _create(part, commit)
    _link(part)
    part.git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    (part.gitdir / _FILLING).unlink(missing_ok=True)


def _create(part: Part, commit: str) -> None:
    delete(part.gitdir)
    part.gitdir.mkdir(parents=True)
    (part.gitdir / _FILLING).touch()
    common, users = common_dir(part.source), settings.read(part.source)
    config = [*settings.shared(users), *settings.guard(users, part.source)]
    config += [("lfs.storage", str(common / "lfs"))]
    stores = lending.stores(common / "objects")
    lending.create(part.gitdir, part.gitdir, like=common, head=commit, refs={}, config=config)
    lending.borrow(part.gitdir, stores)
    lending.link_objects(stores, part.gitdir / "objects")


def _moved(top: Path, base: str, commit: str) -> Iterator[tuple[Path, str]]:
    """Each submodule that `commit` points elsewhere than `base` does, with its new commit."""
    fields = git(top, "diff-tree", "-r", "-z", "--ignore-submodules=none", base, commit).split("\0")
    for facts, path in zip(fields[::2], fields[1::2], strict=False):
        _, mode, _, target, _ = facts.split(" ")
        if mode == GITLINK:
            yield top / path, target


def dangling(home: Repository, base: str, commit: str) -> str | None:
    """Why `commit` must not land on `base`, if it names a submodule's commit that nobody has."""
    for folder, target in _moved(home.top, base, commit):
        path = folder.relative_to(home.top)
        if not (folder / ".git").exists():
            return (
                f"It points the submodule {path} at {target[:12]}, which may exist only in its "
                f"worktree, and {home.top} has no checkout of {path} to look in.\n"
                f"Clone that submodule into {folder}, fetch the commit there, and merge again."
            )
        if not commit_of(folder, target):
            return (
                f"It points the submodule {path} at {target[:12]}, which {folder} lacks.\n"
                "Fetch that commit there, and merge again."
            )
    return None


def unpushed(home: Repository, base: str, commit: str) -> str | None:
    """What to tell the user if `commit` names submodule commits that no remote is known to have."""
    lines = [
        f"The submodule {folder.relative_to(home.top)} is now at {target[:12]}, which is on none "
        "of its remote branches. Push that commit before you push this merge."
        for folder, target in _moved(home.top, base, commit)
        if (folder / ".git").exists()
        and commit_of(folder, target)
        and git(folder, "rev-list", "-1", target, "--not", "--remotes")
    ]
    return "\n".join(lines) or None
