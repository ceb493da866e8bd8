"""The files that a checkout is given: the user's local ones, and those that `setup` makes.

A run's keeper calls this module as a program, once `setup` has passed.
"""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cruxd.host.branches import changes
from cruxd.host.branches.checkout import Checkout
from cruxd.host.branches.exchange import Exchange
from cruxd.host.branches.repository import Repository
from cruxd.system.errors import Refusal
from cruxd.system.git import git

# With this filter, git sees in a file whatever the index has for it.
_AS_INDEXED = "filter.as-indexed.clean=git cat-file blob :0:%f"
_TAKE_AS_UNCHANGED = """
printf %s "$rules" >/tmp/attributes
git update-index --index-info
git -c core.attributesFile=/tmp/attributes -c "$filter" update-index -q --unmerged --refresh
"""
# Only in a sparse checkout does git notice a skipped file that is written again. Without patterns,
# a sparse checkout leaves nothing else out.
_TAKE_AS_PRESENT = """
[ -e "$(git rev-parse --git-path info/sparse-checkout)" ] || git config core.sparseCheckout true
[ "$(git config --bool core.sparseCheckout)" != true ] || git update-index --skip-worktree --stdin
"""
# Git always compares a file's mode, unless a file system monitor says that the file is untouched.
# This monitor names every tracked file, except those in `untouched` that still have the same ctime.
_MONITOR = r"""
export LC_ALL=C
exec 2>/dev/null
list=$(git rev-parse --git-path untouched)
same=$(cut -d' ' -f2- "$list" | xargs -d'\n' stat -c '%.9Z %n' -- | grep -Fxf "$list")
printf 'cruxd\0'
git -c core.fsmonitor= ls-files -z | grep -zvFx -e "$(printf %s "$same" | cut -d' ' -f2-)"
# Git appends its arguments to this last line."""
_TAKE_AS_UNTOUCHED = r"""
export LC_ALL=C
list=$(git rev-parse --git-path untouched)
xargs -d'\n' stat -c '%.9Z %n' -- >"$list"
git config core.fsmonitor "$monitor"
git update-index --fsmonitor
cut -d' ' -f2- "$list" | tr '\n' '\0' | git update-index --fsmonitor-valid -z --stdin
"""


def copy_local_files(home: Repository, checkout: Checkout) -> None:
    """Copies in the untracked files that `.worktreeinclude` names, and CLAUDE.local.md."""
    names = set()
    for folder in {Path(), home.prefix}:
        names.add(folder / "CLAUDE.local.md")
        if (home.top / folder / ".worktreeinclude").is_file():
            rules = "--exclude-per-directory=.worktreeinclude"
            listing = git(home.top / folder, "ls-files", "-z", "--others", "--ignored", rules)
            names |= {folder / name for name in listing.split("\0")[:-1]}
    prints, given = {}, checkout.recall("provided")
    for name in names:
        source, copy = home.top / name, checkout.top / name
        # The commit may be a worker's, with a link where the user has a folder.
        if not source.is_file() or copy.resolve() != copy:
            continue
        # A copy that nobody has touched follows the user's file, as when a secret is added.
        untouched = changes.is_as_given(given, checkout.top, str(name))
        if not copy.exists() or (untouched and source.stat().st_ctime > copy.stat().st_ctime):
            with suppress(FileExistsError, NotADirectoryError):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy)
                prints[str(name)] = changes.fingerprint(copy)
    changes.provide(checkout, prints)


def before_setup(checkout: Checkout) -> None:
    """Notes what is there already. If an earlier try failed, its note still holds."""
    if not checkout.recall("before-setup"):
        checkout.note("before-setup", {"files": changes.everything(checkout)})


def after_setup(checkout: Checkout) -> None:
    before, given = checkout.recall("before-setup").get("files", {}), checkout.recall("provided")
    made = {
        name: now
        for name, now in changes.everything(checkout).items()
        # A file that holds a worker's edit stays its work, even if `setup` then wrote to it.
        if name not in before or before[name] == given.get(name)
    }
    changes.provide(checkout, made)
    folders = {name: time.time_ns() for name in made if name.endswith("/")}
    checkout.note("setup-folders", folders | checkout.recall("setup-folders"))
    checkout.note("before-setup", {})
    _take_as_unchanged(checkout, made)
    _take_as_present(checkout, made)
    _take_as_untouched(checkout, made)


def _take_as_untouched(checkout: Checkout, made: dict[str, str]) -> None:
    """Keeps a confined worker's `git commit -a` from taking the modes that `setup` changed."""
    if not (exchange := Exchange(checkout, checkout.main)).standing:
        return
    listing = checkout.main.git("diff-files", "--raw", "-z")
    changed = re.findall(r":(?:100644 100755|100755 100644) [^\0]+\0([^\0]+)", listing)
    if names := [name for name in changed if name in made and name.isprintable()]:
        exchange.run(_TAKE_AS_UNTOUCHED, {"monitor": _MONITOR}, names)


def _take_as_present(checkout: Checkout, made: dict[str, str]) -> None:
    """Keeps a confined worker's `git commit -a` from deleting the files that `setup` deleted."""
    if "absent" in made.values() and (exchange := Exchange(checkout, checkout.main)).standing:
        gone = checkout.main.git("ls-files", "-z", "--deleted").split("\0")
        names = [name for name in gone if name in made and name.isprintable()]
        quoted = ['"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"' for name in names]
        exchange.run(_TAKE_AS_PRESENT, {}, quoted)


def _take_as_unchanged(checkout: Checkout, made: dict[str, str]) -> None:
    """Keeps `git commit -a` from taking the tracked files that `setup` rewrote.

    Each keeps its committed content in the index, but is recorded there with its present size and
    times. Git therefore takes it for unchanged until someone writes to it. `--assume-unchanged`
    would go on to hide the worker's own edits too.
    """
    part, entries, rules = checkout.main, [], ""
    for line in part.git("diff-files", "--raw", "-z", "--diff-filter=M").split("\0:"):
        facts, _, name = line.removeprefix(":").removesuffix("\0").partition("\0")
        path = checkout.top / name
        if name in made and name.isprintable() and path.is_file() and path.resolve() == path:
            mode, _, blob, *_ = facts.split(" ")
            entries.append(f"{mode} {blob}\t{name}")
            rules += "/" + re.sub(r'[][*?\\ "]', "?", name) + " filter=as-indexed\n"
            # Git distrusts the times of a file that is as new as its index.
            os.utime(path, (earlier := min(path.stat().st_mtime, time.time() - 2), earlier))
            changes.provide(checkout, {name: changes.fingerprint(path)})
    if not entries:
        return
    # An entry that is written anew has no size, so the refresh compares contents.
    with tempfile.NamedTemporaryFile("w") as attributes:
        attributes.write(rules)
        attributes.flush()
        part.git("update-index", "-z", "--index-info", records=entries)
        filtered = ("-c", f"core.attributesFile={attributes.name}", "-c", _AS_INDEXED)
        part.git(*filtered, "update-index", "-q", "--unmerged", "--refresh")
    if (exchange := Exchange(checkout, part)).standing:
        exchange.run(_TAKE_AS_UNCHANGED, {"rules": rules, "filter": _AS_INDEXED}, entries)


def others_among(checkout: Checkout, ignored: list[str]) -> list[str]:
    """Those of the ignored paths that were not provided, or have changed since."""
    given, folders = checkout.recall("provided"), checkout.recall("setup-folders")

    def is_new(name: str, made_at: int) -> bool:
        is_later = (checkout.top / name).lstat().st_ctime_ns > made_at
        return is_later and not changes.is_as_given(given, checkout.top, name)

    return [
        name
        for path in ignored
        for name in _files_in(checkout.top, path)
        if is_new(name, folders.get(path, 0))
    ]


def _files_in(top: Path, name: str) -> Iterator[str]:
    if not name.endswith("/"):
        yield name
        return
    for folder, _, names in os.walk(top / name):
        yield from (os.path.relpath(f"{folder}/{file}", top) for file in names)


if __name__ == "__main__":
    # The run goes on without the record, and what `setup` wrote then counts as work, and is kept.
    with suppress(Refusal, OSError):
        after_setup(Checkout(Path(sys.argv[1])))
