"""Makes a repository that uses another's objects without copying them.

Borrowing by `alternates` alone would break when the lender's `git gc` drops an object that only
the borrower still needs. So the lender's object files are also hard-linked, which costs no space
until the lender repacks. Where links are impossible, the alternates still serve.
"""

import os
import re
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cruxd.system import files, git_config

_MOST_AT_ONCE = 2000
_FOLDER = re.compile(r"[0-9a-f]{2}|pack")
_FILE = re.compile(r"[0-9a-f]{38,62}|.+\.(pack|idx|promisor)")


def stores(objects: Path) -> list[Path]:
    """An object folder, followed by all those that it borrows from."""
    found = [objects.resolve()]
    for store in found:
        with suppress(OSError):
            for line in os.fsdecode((store / "info/alternates").read_bytes()).splitlines():
                if (other := (store / line).resolve()).is_dir() and other not in found:
                    found.append(other)
    return found


def link_objects(lenders: Iterable[Path], target: Path) -> None:
    """Links the object files that `target` lacks."""
    for store in lenders:
        for name in filter(_FOLDER.fullmatch, os.listdir(store)):
            source, copy = f"{store}/{name}", f"{target}/{name}"
            with suppress(OSError):  # a `git gc` may be removing the folder just now
                Path(copy).mkdir(exist_ok=True)
                for file in filter(_FILE.fullmatch, {*os.listdir(source)} - {*os.listdir(copy)}):
                    with suppress(FileNotFoundError):
                        os.link(f"{source}/{file}", f"{copy}/{file}")


def link_in_time(lenders: list[Path], target: Path) -> None:
    """Links in the background if there are so many loose objects that a start would be slowed."""
    # Objects spread evenly over 256 folders, so one of them tells roughly how many there are.
    if sum(1 for store in lenders for _ in store.glob("17/*")) * 256 <= _MOST_AT_ONCE:
        link_objects(lenders, target)
    else:
        threading.Thread(target=link_objects, args=(lenders, target), daemon=True).start()


def borrow(gitdir: Path, lenders: Iterable[Path]) -> None:
    """Names the lenders where they now are. The paths are absolute, as Git LFS reads no others."""
    file = gitdir / "objects/info/alternates"
    wanted = b"".join(os.fsencode(store) + b"\n" for store in lenders)
    if file.parent.resolve() != file.parent or not file.parent.is_dir() or file.is_dir():
        return  # a worker has made something else of it
    with suppress(FileNotFoundError), files.open_plain(file) as present:
        if present.read(len(wanted) + 1) == wanted:
            return
    files.publish(file, wanted, mode=0o644)


def create(
    gitdir: Path,
    seen_at: Path,
    *,
    like: Path,
    head: str,
    refs: dict[str, str],
    config: git_config.Settings,
) -> None:
    """Writes a new git folder. `like` is the one whose history it shares, however shallow.

    `seen_at` is where it will be used.
    """
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info"):
        (gitdir / name).mkdir(parents=True, exist_ok=True)
    long_ids = any(len(commit) == 64 for commit in (head, *refs.values()) if "/" not in commit)
    basics = [("core.repositoryformatversion", str(int(long_ids))), ("core.bare", "false")]
    basics += [("extensions.objectformat", "sha256")] * long_ids
    (gitdir / "config").write_bytes(git_config.as_file([*basics, *config]))
    contents = {
        "packed-refs": (f"{commit} {ref}" for ref, commit in refs.items()),
        "HEAD": [f"ref: {head}" if "/" in head else head],
    }
    for name, lines in contents.items():
        (gitdir / name).write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
    for name in ("shallow", "info/attributes"):
        with suppress(FileNotFoundError):
            shutil.copyfile(like / name, gitdir / name)
    if (like / "git-crypt").is_dir():
        (gitdir / "git-crypt").symlink_to(os.path.relpath(like / "git-crypt", seen_at))
