"""What a sandbox is shown of the folder that it works in, and of that folder's repository."""

import os
from contextlib import suppress
from pathlib import Path

from cruxd.host.branches import changes, own_git
from cruxd.host.branches.checkout import Checkout
from cruxd.system import git, git_config
from cruxd.system.sandbox import mounts
from cruxd.system.sandbox.mounts import Mount

# Through these, git runs commands or finds other settings. The user's own git obeys them.
_SETTINGS = ("config", "config.worktree", "commondir", "hooks", "modules", "worktrees", "cruxd")
_FOLDERS = ("hooks", "modules", "worktrees", "cruxd")


def of_worktree(folder: Path) -> list[Mount]:
    """For a thread's worktree, or a throwaway checkout."""
    return own_git.enter(folder)


def for_reading(folder: Path, home: Path) -> list[Mount]:
    if checkout := Checkout.holding(folder):  # A nearer `.git` would be one that a worker made.
        return mounts.reading([checkout.top, checkout.common])
    top = _top(folder, home)
    return mounts.reading([top, git.common_dir(top)] if top else [folder.resolve()])


def in_place(folder: Path, home: Path) -> tuple[list[Mount], list[Path]]:
    """The user's own checkout, in which a worker may edit and commit.

    Also returns the paths that must not be changed or created, which the caller guards.
    """
    if not (top := _top(folder, home)):
        return mounts.writing([folder.resolve()]), [folder.resolve() / ".git"]
    private, common = git.git_dir(top), git.common_dir(top)
    guarded = [where / name for where in {private, common} for name in _SETTINGS]
    # Git would take either of these for a repository, and obey the configuration beside it.
    for where in (folder.resolve(), *folder.resolve().parents):
        if where.is_relative_to(top):
            guarded += [where / "HEAD", *([where / ".git"] if where != top else [])]
    if (top / ".git").is_file():
        guarded += [top / ".git", private / "gitdir"]
    for name in _FOLDERS:
        with suppress(OSError):
            (common / name).mkdir()
    # Hooks and settings can also be kept among the files, as husky keeps its hooks.
    keys = r"^(core\.hookspath|include.*\.path)$"
    listing = git.ask(top, "config", "-z", "--type=path", "--get-regexp", keys)
    for key, value in git_config.parse(listing):
        path = (top if key == "core.hookspath" else common) / value
        guarded.append(path.parent if path.name == "_" else path)
    guarded += (hook.resolve() for hook in common.glob("hooks/*") if hook.is_symlink())
    if (top / ".gitmodules").is_file():
        named = git.ask(top, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
        guarded += (top / path / ".git" for _, path in git_config.parse(named))
    shown = mounts.writing([top, common, private])
    guarded = [Path(os.path.normpath(path)) for path in guarded]
    return shown, [path for path in guarded if mounts.within(path, [top, common])]


def embedded_since(folder: Path, since: float) -> list[Path]:
    """The git folders of the repositories that were put in a checkout's index, or changed there.

    `git status` looks into each, and would obey its configuration. Submodules are not among them,
    as their git folders are read-only.
    """
    if not (top := git.nearest_checkout(folder)):
        return []
    inner = [top / name / ".git" for name in changes.gitlinks(changes.part_at(top))]
    return [path for path in inner if _changed_since(path, since)]


def _changed_since(gitdir: Path, since: float) -> bool:
    signs = (gitdir.parent if gitdir.parent.is_symlink() else gitdir, gitdir / "config")
    return any(os.path.lexists(path) and path.lstat().st_ctime >= since for path in signs)


def _top(folder: Path, home: Path) -> Path | None:
    """A repo of dotfiles that holds all of HOME is not the project's."""
    top = git.nearest_checkout(folder)
    return None if top is None or mounts.within(home.resolve(), [top]) else top
