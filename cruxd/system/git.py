"""Runs the real git, unattended, and answers the simplest questions about a checkout."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from cruxd.system import children
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

# Git exports these to hooks and aliases. Inherited, they would aim every call at that repository.
_INHERITED = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|INDEX_FILE|NAMESPACE|PREFIX|CONFIG(_PARAMETERS)?"
    r"|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES)|(GRAFT|SHALLOW)_FILE|QUARANTINE_PATH|DIFF_OPTS)"
)
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",
    "LANGUAGE": "en",
}

# Seconds that git and its hooks may take. Filling a large worktree can mean a long download.
_PATIENCE, _CHECKOUT_PATIENCE = 600, 3600
_CHECKOUTS = ("worktree", "checkout", "read-tree")

# Spelled out, because the user's configuration can hide untracked files and dirty submodules.
EVERY_CHANGE = ("--untracked-files=normal", "--ignore-submodules=none", "--no-renames")


class GitFailed(Refusal):
    """Git ran, and exited with a status other than 0."""

    def __init__(self, verb: str, cwd: Path, code: int, said: str, output: str = "") -> None:
        lines = [line for line in said.splitlines() if not line.startswith("hint:")]
        self.exit_code, self.output = code, output
        self.said = one_line(" ".join(lines), 400) or f"exit status {code}"
        super().__init__(f"git {verb} failed in {cwd}: {self.said}")


def git(
    cwd: Path,
    *args: str,
    env: Mapping[str, str] | None = None,
    holding: int | None = None,
    timeout: float | None = None,
    records: Iterable[str] | None = None,
) -> str:
    """Git's output, less its last newline. `records` are its input, each ended by a NUL.

    `holding` is an empty, flocked file. Git gets it as stdin, so that a git which outlives its
    killed caller keeps the lock until it is done, while its hooks and daemons never have it.
    """
    verb = next((arg for arg in args if arg[:1] != "-" and "=" not in arg), "")
    inherited = {k: v for k, v in children.inherited().items() if not _INHERITED.fullmatch(k)}
    # A relative folder would be looked for in `cwd`, among files that a worker may have written.
    searched = inherited.get("PATH", os.defpath).split(":")
    inherited["PATH"] = ":".join(filter(os.path.isabs, searched)) or os.defpath
    command = children.Command(["git", *args], cwd, {**inherited, **_UNATTENDED, **(env or {})})
    timeout = timeout or (_CHECKOUT_PATIENCE if verb in _CHECKOUTS else _PATIENCE)
    try:
        with ExitStack() as stack:
            stdin: children.Stream | None = holding
            if records is not None:
                import tempfile  # This is slow to import, and `spawn` does not need it.

                stdin = file = stack.enter_context(tempfile.TemporaryFile())
                file.writelines(os.fsencode(record) + b"\0" for record in records)
                file.seek(0)
            status, out, err = children.run(command, timeout=timeout, stdin=stdin)
    except children.Overdue:
        raise Refusal(f"git {verb} in {cwd} had no answer in {timeout:g} s.") from None
    except (OSError, ValueError) as error:
        if not os.path.isdir(cwd):
            raise Refusal(f"The folder {cwd} is gone. Restore it, and try again.") from error
        raise Refusal(f"Could not run git {verb} in {cwd}: {error}") from error
    if status:
        raise GitFailed(verb, cwd, status, os.fsdecode(err or out), os.fsdecode(out))
    return os.fsdecode(out).removesuffix("\n")


def ask(cwd: Path, *args: str) -> str | None:
    """The output of a command whose exit status 1 means "no" or "none", and then None."""
    try:
        return git(cwd, *args)
    except GitFailed as failure:
        if failure.exit_code == 1:
            return None
        raise


def nearest_checkout(path: Path) -> Path | None:
    """The closest folder at or above `path` that has a `.git`. Starts no process."""
    if not os.path.isdir(path):
        return None
    folder = os.path.realpath(path)
    while not os.path.exists(f"{folder}/.git"):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return Path(folder)


def owning_checkout(folder: Path) -> Path | None:
    """The checkout that `folder` is the top of, or in which it holds tracked files.

    A folder that merely lies below one, as all do when HOME is a dotfiles repo, has none.
    """
    top = nearest_checkout(folder)
    if top is None or top == folder.resolve():
        return top
    try:
        return top if git(folder, "ls-tree", "--name-only", "HEAD") else None
    except GitFailed:
        return None


def git_dir(top: Path) -> Path:
    """The private git folder of the checkout at `top`. Starts no process."""
    link = top / ".git"
    if link.is_file():
        link = top / os.fsdecode(link.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")
    return link.resolve()


def common_dir(top: Path) -> Path:
    """The git folder that all the worktrees of a repository share. Starts no process."""
    private = git_dir(top)
    link = private / "commondir"
    if not link.is_file():
        return private
    return (private / os.fsdecode(link.read_bytes()).rstrip("\r\n")).resolve()


def toplevel(path: Path) -> Path | None:
    """The top of the checkout that holds `path`; None outside one, or if the folder is gone."""
    if nearest_checkout(path) is None:
        return None
    try:
        return Path(git(path, "rev-parse", "--show-toplevel"))
    except GitFailed:
        return None


def main_checkout(path: Path) -> Path | None:
    """The repository's main working tree. A bare one has none, so its worktrees are their own."""
    top = toplevel(path)
    if top is None or (common := common_dir(top)) == git_dir(top):
        return top
    if named := ask(common, "config", "--local", "core.worktree"):  # as a submodule has it
        return (common / named).resolve()
    return (toplevel(common.parent) if common.name == ".git" else None) or top


def commit_of(path: Path, name: str) -> str | None:
    """The commit that `name` stands for, if any. The name may come from anyone."""
    if name.startswith(("-", "^")) or not name.isprintable():
        return None
    return ask(path, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")


def head(path: Path) -> str | None:
    """The commit that is checked out; None if there is none yet."""
    return commit_of(path, "HEAD")


def branch(path: Path) -> str | None:
    """The branch that is checked out; None if HEAD is detached."""
    ref = ask(path, "symbolic-ref", "--quiet", "HEAD")  # --short goes wrong beside a same-named tag
    return ref and ref.removeprefix("refs/heads/")


def remote_branch(path: Path, name: str) -> tuple[str, str] | None:
    """The remote and its branch, if `name` is like `origin/main` and is no local branch."""
    if "/" not in name or not name.isprintable() or commit_of(path, f"refs/heads/{name}"):
        return None
    for remote in git(path, "remote").split("\n"):
        if remote and name.startswith(f"{remote}/"):
            if name == f"{remote}/HEAD":
                target = ask(path, "symbolic-ref", "--quiet", f"refs/remotes/{name}") or name
                name = target.removeprefix("refs/remotes/")
            named = name.removeprefix(f"{remote}/")
            plain = ask(path, "check-ref-format", f"refs/heads/{named}") is not None
            return (remote, named) if plain else None
    return None


def is_large(top: Path) -> bool:
    """Whether a checkout has more than about a thousand files. Starts no process."""
    index = git_dir(top) / "index"
    return index.exists() and index.stat().st_size > 100_000


def is_dirty(path: Path) -> bool:
    """Whether anything is uncommitted. Untracked files count, and ignored ones do not."""
    return bool(git(path, "status", "--porcelain", *EVERY_CHANGE))
