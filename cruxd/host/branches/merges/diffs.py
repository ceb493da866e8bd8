"""Reads what merging a thread would add to its target, in memory that does not grow with that."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from cruxd.config import Config
from cruxd.host.branches import changes
from cruxd.host.branches.merges import combining, provenance
from cruxd.host.checks import paths
from cruxd.host.checks.looking import Branches
from cruxd.protocol.branches.diffs import DiffBranch
from cruxd.protocol.branches.routes import ChangedFile, Review
from cruxd.protocol.wire import TEXT_LIMIT
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.git import commit_of, git
from cruxd.system.text import legible

# Plumbing, so that no colour, prefix or external tool of the user's changes the output. Git takes
# a file over the threshold for binary, and so never loads it.
_COMPARE = (
    *("--literal-pathspecs", "-c", "core.quotePath=false", "-c", "core.bigFileThreshold=8m"),
    *("diff-tree", "-r", "--find-renames", "--ignore-submodules=none"),
)
_STATUSES: dict[str, Literal["added", "deleted", "renamed"]] = {
    "A": "added",
    "D": "deleted",
    "R": "renamed",
}
_MOST_FILES, _MOST_NAMES = 3000, 200
_LINES_UNFOLDED, _LINES_AT_ONCE, _FILES_AT_ONCE = 400, 10_000, 500  # these bound `by_file`


async def diff_branch(state: Path, config: Config, details: DiffBranch) -> Review:
    return await in_own_thread(partial(_review, state, config, details))


def _review(state: Path, config: Config, asked: DiffBranch) -> Review:
    branches, subject = Branches(state, config, asked.project), asked.subject
    home, branch = branches.home, branches.home.branch_of(subject.item)
    head, into = home.existing_tip(branch), asked.into or branches.target_of(subject)
    if asked.expect and not head.startswith(asked.expect):
        raise Refusal(f"{branch} has moved from {asked.expect[:12]} to {head[:12]}. Look again.")
    base = (subject.base and commit_of(home.top, subject.base)) or head
    target = home.existing_tip(into) if asked.into and into else (into and home.tip(into)) or base
    loose = branches.loose(subject, head)

    merged = head != base and combining.merged_as(home, target, head) is not None
    start, (end, conflicts) = target, combining.Combined(None)
    if not merged:
        end, conflicts = combining.combine(home, target, head, base)
    uncommitted = bool(loose.unsaved or (asked.uncommitted and loose.untracked))
    if uncommitted or not end:
        start = base if merged else combining.fork_of(home.top, target, head)
        end = head
    left_out = loose.untracked
    if uncommitted and loose.worktree:
        stored = changes.store(loose.worktree, changes.of(loose.worktree))
        end, left_out = stored.tree, stored.left_out

    compare = partial(_compare, home.top, start, end)
    files = list(_files(git(home.top, *_COMPARE, "-z", "--raw", "--numstat", start, end, "--")))
    if asked.path:
        files = [file for file in files if legible(file["path"]) == asked.path]
    shown, text, cut = files[:_MOST_FILES], "", False
    _classify(home.top, shown, branches.project.test)
    if asked.by_file:
        cut = _add_patches(compare, shown if asked.path else list(_unfolded(shown)))
    elif files:
        text, cut = compare(["--stat" if asked.stat else "--patch"], files if asked.path else [])
    for file in shown:
        file["path"] = legible(file["path"])
        file["old_path"] = file["old_path"] and legible(file["old_path"])
    foreign = [] if merged else provenance.foreign(home, target, head, subject, asked.neighbours)
    return {
        "item": subject.item,
        "branch": branch,
        "base": subject.base,
        "workdir": legible(str(loose.worktree or branches.repo)),
        "diff": text,
        "cut": cut,
        "head": head,
        "into": into,
        "merged": merged,
        "uncommitted": uncommitted,
        "conflicts": [legible(name) for name in conflicts[:_MOST_NAMES]],
        "left_out": [legible(name) for name in left_out[:_MOST_NAMES]],
        "foreign": foreign[:_MOST_NAMES],
        "files": shown,
        "more_files": len(files) - len(shown),
    }


def _compare(
    top: Path, start: str, end: str, how: Sequence[str], only: Sequence[ChangedFile]
) -> tuple[str, bool]:
    """The start of git's output, and whether there was more. The rest never enters this process."""
    names = [name for file in only for name in (file["path"], file["old_path"]) if name]
    with tempfile.NamedTemporaryFile(prefix="cruxd-diff-") as output:
        git(top, *_COMPARE, *how, f"--output={output.name}", start, end, "--", *names)
        return output.read(TEXT_LIMIT).decode(errors="replace"), bool(output.read(1))


def _entries(fields: list[str]) -> Iterator[tuple[str, str | None, str]]:
    """Takes the records of `--raw -z` off the end of a reversed list: status, old name and name."""
    while fields and fields[-1].startswith(":"):
        status = fields.pop().rpartition(" ")[2][0]
        yield status, fields.pop() if status == "R" else None, fields.pop()


def _files(listing: str) -> Iterator[ChangedFile]:
    fields = listing.split("\0")[::-1]
    for status, old_path, path in list(_entries(fields)):
        added, removed, _ = fields.pop().split("\t", 2)
        if old_path:
            del fields[-2:]
        yield ChangedFile(
            path=path,
            old_path=old_path,
            status=_STATUSES.get(status, "modified"),
            added=None if added == "-" else int(added),
            removed=None if removed == "-" else int(removed),
            generated=False,
            guarded=None,
            patch=None,
        )


def _classify(top: Path, files: Sequence[ChangedFile], test: str | None) -> None:
    """The attributes are those of the user's checkout, so a branch cannot fold its own files."""
    names = [file["path"] for file in files]
    marks = git(top, "check-attr", "-z", "--stdin", "linguist-generated", records=names)
    for file, mark in zip(files, marks.split("\0")[2::3], strict=True):
        file["generated"] = mark in ("set", "true") or paths.generated(file["path"])
        old_path = file["old_path"] or ""
        file["guarded"] = paths.guarded(file["path"], test) or paths.guarded(old_path, test)


def _unfolded(files: Sequence[ChangedFile]) -> Iterator[ChangedFile]:
    total = 0
    for file in files[:_FILES_AT_ONCE]:
        lines = (file["added"] or 0) + (file["removed"] or 0)
        if not file["generated"] and lines <= _LINES_UNFOLDED and total + lines <= _LINES_AT_ONCE:
            total += lines
            yield file


def _add_patches(compare: "partial[tuple[str, bool]]", files: Sequence[ChangedFile]) -> bool:
    """Gives each file its own patch, as far as the limit goes. Says whether one was cut short."""
    if not files:
        return False
    text, cut = compare(["-z", "--raw", "--patch"], files)
    listing, _, text = text.partition("\0\0")
    patches = re.split(r"^(?=diff --git )", text, flags=re.MULTILINE)[:0:-1]
    if cut and len(files) > 1:
        del patches[:1]  # the last patch is not whole, so its file is left to be asked for alone
    by_path = {
        file["path"].encode(errors="surrogateescape").decode(errors="replace"): file
        for file in files
    }
    for status, _, path in _entries(listing.split("\0")[::-1]):
        # A file that becomes a link, or the reverse, is written as a deletion and an addition.
        parts = [patches.pop() for _ in range(1 + (status == "T")) if patches]
        if parts and path in by_path:
            by_path[path]["patch"] = "".join(parts)
    return cut and len(files) == 1
