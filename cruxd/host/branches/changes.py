"""Finds the uncommitted work in a checkout, and stores it as a tree, within bounds.

Neither the index nor any file is touched. Files that cruxd or the project's `setup` put there are
nobody's work, for as long as they stay as they were.
"""

import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cruxd.host.branches import settings
from cruxd.host.branches.checkout import Checkout, Part
from cruxd.system import files
from cruxd.system.errors import Refusal
from cruxd.system.git import git_dir
from cruxd.system.text import some_of

MOST_IN_A_FILE, MOST_IN_ALL, MOST_FILES = 20 << 20, 100 << 20, 10_000
_FILTER_PATIENCE = 120
GITLINK = "160000"  # the mode under which git stores a submodule's commit
_FIELDS_BEFORE_NAME = {"1": 8, "u": 10, "?": 1, "!": 1}  # in `git status --porcelain=v2`


@dataclass
class Changes:
    head: str | None = None
    branch: str | None = None
    tracked: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)  # a name that ends in / is a repository
    ignored: list[str] = field(default_factory=list)  # only if asked for; a folder ends in /
    modules: list[str] = field(default_factory=list)  # submodules that hold uncommitted work

    @property
    def paths(self) -> list[str]:
        return [*self.tracked, *self.untracked, *self.modules]


@dataclass(frozen=True)
class Stored:
    tree: str
    left_out: tuple[str, ...]  # what the tree lacks, and why, as phrases for a note


def part_at(top: Path) -> Part:
    return Part(top, git_dir(top), top)


def listed(part: Part, *, ignored: bool = False) -> Changes:
    """All that `git status` shows. Git does not look into a submodule, as a worker may own it."""
    status = ["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"]
    status += ["--untracked-files=all", "--ignore-submodules=dirty"]
    status += ["--ignored=matching"] * ignored
    try:
        listing = part.git(*status, timeout=_FILTER_PATIENCE)
    except Refusal:
        if not (unfiltered := settings.without_filters(settings.read(part.gitdir))):
            raise
        listing = part.git(*unfiltered, *status)
    found = Changes()
    kinds = {"1": found.tracked, "u": found.tracked, "?": found.untracked, "!": found.ignored}
    for line in listing.split("\0")[:-1]:
        if line[0] in kinds:
            kinds[line[0]].append(line.split(" ", _FIELDS_BEFORE_NAME[line[0]])[-1])
        elif line.startswith("# branch.oid ") and not line.endswith(" (initial)"):
            found.head = line.split(" ")[2]
        elif line.startswith("# branch.head ") and not line.endswith(" (detached)"):
            found.branch = line.split(" ")[2]
    return found


def of(top: Path) -> Changes:
    """The uncommitted work in the checkout at `top`."""
    checkout = Checkout(top)
    found, provided = listed(part_at(top)), checkout.recall("provided")
    for names in (found.tracked, found.untracked):
        names[:] = [name for name in names if not is_as_given(provided, top, name)]
    for part in checkout.modules():
        inner, name = listed(part), str(part.work.relative_to(top))
        if not all(is_as_given(provided, top, f"{name}/{path}") for path in inner.paths):
            found.modules.append(name)
    return found


def is_as_given(provided: Mapping[str, str], top: Path, name: str) -> bool:
    return name in provided and provided[name] == fingerprint(top / name)


def fingerprint(path: Path) -> str:
    """A small file is known by its content, which stays the same through a stash and its pop."""
    try:
        facts = path.lstat()
        if stat.S_ISLNK(facts.st_mode):
            return f"link {os.readlink(path)}"
        if stat.S_ISREG(facts.st_mode) and facts.st_size <= MOST_IN_A_FILE:
            with files.open_plain(path) as file:
                return hashlib.sha256(file.read(MOST_IN_A_FILE)).hexdigest()
    except OSError:
        return "absent"
    return "folder" if stat.S_ISDIR(facts.st_mode) else f"{facts.st_size} {facts.st_ctime_ns}"


def everything(checkout: Checkout) -> dict[str, str]:
    """The fingerprint of each changed, untracked or ignored path, in submodules too."""
    prints = {}
    for part in checkout.parts():
        found = listed(part, ignored=True)
        for name in (*found.paths, *found.ignored):
            prints[checkout.name_of(part, name)] = fingerprint(part.work / name)
    return prints


def provide(checkout: Checkout, prints: Mapping[str, str]) -> None:
    """Records that these files, as they now are, are nobody's work."""
    checkout.note("provided", checkout.recall("provided") | dict(prints))
    ignore_provided(checkout)


def ignore_provided(checkout: Checkout) -> None:
    """Keeps a confined worker's `git add -A` from committing the files that were provided."""
    if (rules := checkout.lent / "ignore").exists():
        names = (name for name in checkout.recall("provided") if "\n" not in name)
        with rules.open("ab") as file:
            file.writelines(os.fsencode(re.sub(r"([][*?\\ ])", r"\\\1", f"/{n}\n")) for n in names)


def has_gitlinks(index: Path) -> bool:
    """False if the index surely names no submodule. This is far quicker than listing it."""
    with suppress(FileNotFoundError):
        split = any(index.parent.glob("sharedindex.*"))
        return split or int(GITLINK, 8).to_bytes(4) in index.read_bytes()
    return False


def gitlinks(part: Part, env: Mapping[str, str] | None = None) -> list[str]:
    listing = part.git("ls-files", "--stage", "-z", env=env)
    return re.findall(rf"(?:^|\0){GITLINK} \w+ 0\t([^\0]+)", listing)


def left_out(top: Path, found: Changes) -> tuple[str, ...]:
    """What `store` would leave out, as far as can be told without storing."""
    return _phrases(_choose(top, found)[2])


def _phrases(left: Mapping[str, list[str]]) -> tuple[str, ...]:
    return tuple(f"{some_of(sorted(names), 5)} ({why})" for why, names in left.items())


def store(
    top: Path, found: Changes, env: Mapping[str, str] = {}, *, filters: bool = True
) -> Stored:
    """Writes the tree of HEAD with these changes, through a copy of the index."""
    part, (gone, names, left) = part_at(top), _choose(top, found)
    with tempfile.TemporaryDirectory(prefix="cruxd-index-") as folder:
        env = {**env, "GIT_INDEX_FILE": f"{folder}/index"}
        with suppress(FileNotFoundError):
            # With its mtime, by which git knows which of the cached file times it may trust.
            shutil.copy2(part.gitdir / "index", env["GIT_INDEX_FILE"])
        plain: tuple[str, ...] = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
        if not filters:  # Git LFS would copy the files into its store
            plain = (*plain, *settings.without_filters(settings.read(part.gitdir)))
        add = (*plain, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        if gone:
            remove = (*plain, "update-index", "--force-remove", "-z", "--stdin")
            part.git(*remove, env=env, records=gone)
        try:
            part.git(*add, env=env, records=names, timeout=_FILTER_PATIENCE)
        except Refusal:
            # Storing such a file unfiltered could put a secret in the repository as plain text.
            if not (filtered := _filtered(part, names)):
                raise
            left["its git filter failed"] = sorted(filtered)
            Path(folder, "index.lock").unlink(missing_ok=True)
            unfiltered = settings.without_filters(settings.read(part.gitdir))
            part.git(*unfiltered, *add, env=env, records=[n for n in names if n not in filtered])
            plain = (*plain, *unfiltered)
        tree = part.git(*plain, "write-tree", env=env)
    return Stored(tree, _phrases(left))


def _choose(top: Path, found: Changes) -> tuple[list[str], list[str], dict[str, list[str]]]:
    """The paths to remove, those to store, and the others by the reason why they are left out."""
    top = top.resolve()
    left: dict[str, list[str]] = {"uncommitted in a submodule": found.modules}
    sizes, gone, real = {}, [], cache(os.path.realpath)
    for name in (*found.tracked, *found.untracked):
        folder = os.path.dirname(path := f"{top}/{name}")
        if not os.path.lexists(path) or real(folder) != folder:  # a link has replaced its folder
            gone.append(name)
            continue
        facts = os.lstat(path)
        if name.endswith("/"):
            left.setdefault("a repository of its own", []).append(name)
        elif stat.S_ISREG(facts.st_mode) and not os.access(path, os.R_OK):
            left.setdefault("unreadable", []).append(name)
        elif stat.S_IFMT(facts.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
            left.setdefault("not a plain file", []).append(name)
        elif facts.st_size > MOST_IN_A_FILE:
            left.setdefault(f"over {MOST_IN_A_FILE >> 20} MB", []).append(name)
        else:
            sizes[name] = facts.st_size
    # Build output comes by the thousand, so the folders with the fewest new files go first.
    crowd, new = Counter(name.split("/")[0] for name in found.untracked), set(found.untracked)
    chosen: list[str] = []
    total = 0
    for name in sorted(sizes, key=lambda n: (n in new and crowd[n.split("/")[0]], sizes[n])):
        if len(chosen) < MOST_FILES and total + sizes[name] <= MOST_IN_ALL:
            chosen.append(name)
            total += sizes[name]
        else:
            limit = f"past the limit of {MOST_IN_ALL >> 20} MB and {MOST_FILES:,} files"
            left.setdefault(limit, []).append(name)
    # In the index's order, since git inserts each into a sorted array.
    return gone, sorted(chosen), {why: names for why, names in left.items() if names}


def _filtered(part: Part, names: list[str]) -> set[str]:
    fields = part.git("check-attr", "-z", "--stdin", "filter", records=names).split("\0")
    pairs = zip(fields[::3], fields[2::3], strict=False)
    return {name for name, driver in pairs if driver not in ("unspecified", "unset")}
