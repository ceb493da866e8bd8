"""The channel between the user's repository and a thread's own, and the record of its last use."""

import hashlib
import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from cruxd.host.branches import changes, lending, settings
from cruxd.host.branches.checkout import Checkout, Part
from cruxd.host.branches.repository import IDENTITY, NO_HOOKS
from cruxd.system import children, files
from cruxd.system.errors import Refusal
from cruxd.system.git import GitFailed, common_dir
from cruxd.system.sandbox import bubblewrap
from cruxd.system.sandbox.mounts import Mount, reading, writing

_PATIENCE = 120


def mounts(checkout: Checkout) -> list[Mount]:
    read = [checkout.lent]
    for part in checkout.parts():
        common = common_dir(part.source)
        read += [*lending.stores(common / "objects"), common / "lfs/objects"]
        if (link := part.work / ".git").is_file() and not link.is_symlink():
            read.append(link)
    return [*reading(read), *writing([checkout.top]), Mount(checkout.own, checkout.entry, True)]


def shield(part: Part, index: Path | None = None) -> None:
    """Keeps git outside the sandbox from looking into the submodules that the index names.

    `git status` would run git in each, with whatever configuration a worker had put there.
    """
    env = {"GIT_INDEX_FILE": str(index := index or part.gitdir / "index")}
    if changes.has_gitlinks(index) and (links := changes.gitlinks(part, env)):
        part.git("update-index", "--assume-unchanged", "-z", "--stdin", env=env, records=links)


@dataclass(frozen=True)
class Standing:
    agreed: str | None  # the last commit of the worker's branch that the user's took account of
    tip: str | None  # the worker's branch, with the commits that it added on another
    own: str | None  # the worker's branch itself
    head: str  # what the worker has checked out
    files: str  # the commit that the files in the folder are changes to


class Exchange:
    """One part of a checkout, with its counterpart in the sandbox. Hold the checkout's lock."""

    def __init__(self, checkout: Checkout, part: Part) -> None:
        self.checkout, self.part = checkout, part
        below = part.gitdir.relative_to(checkout.entry)
        self.own, self.lent, self._key = checkout.own / below, checkout.lent / below, str(below)
        name = checkout.branch if part.gitdir == checkout.entry else None
        self.branch = name and f"refs/heads/{name}"
        record = checkout.recall("exchanged").get(self._key)
        self.standing = Standing(**record["standing"]) if record else None
        self._stamp = record and record["stamp"]

    def save(self, standing: Standing, shown: Mapping[str, str] | None = None) -> None:
        if shown is not None:
            listing = "".join(f"{ref} {commit}\n" for ref, commit in shown.items())
            files.write(self.lent / "refs", os.fsencode(listing))
        self.standing, self._stamp = standing, self._take_stamp()
        record = {"standing": asdict(standing), "stamp": self._stamp}
        self.checkout.note("exchanged", self.checkout.recall("exchanged") | {self._key: record})

    def shown(self) -> dict[str, str]:
        """The user's refs, as the worker was last shown them."""
        words = os.fsdecode((self.lent / "refs").read_bytes()).replace("\n", " ").split(" ")
        return dict(zip(words[::2], words[1::2], strict=False))

    def has_news(self) -> bool:
        """Whether the worker may have moved a ref. This starts no process, and opens no file."""
        return self._stamp != self._take_stamp()

    def _take_stamp(self) -> str:
        seen = hashlib.sha256()
        for name in ("HEAD", "packed-refs", "reftable", self.branch or "HEAD", "logs/HEAD"):
            with suppress(OSError):
                stat = os.lstat(self.own / name)
                seen.update(f"{name} {stat.st_ino} {stat.st_size} {stat.st_ctime_ns}".encode())
        return seen.hexdigest()

    def outer_head(self) -> tuple[str, str | None]:
        """The commit that is checked out as the user sees it, and the branch, if it is on one."""
        listing = self.part.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        commit, name = listing.split("\n")
        return commit, None if name == "HEAD" else name

    def outer_tip(self) -> str | None:
        return self.branch and self.part.ask("rev-parse", "--verify", "--quiet", self.branch)

    def fetch(self, *wanted: str) -> dict[str, str]:
        """Copies in the commits of the worker's refs, by default all, and returns those refs."""
        serve = "--exec=" + shlex.join(self._confined(["git", "upload-pack", "--strict"]).argv)
        how = ("protocol.version=0", "protocol.file.allow=always", "fetch.fsckObjects=true")
        fetch = (*(word for key in how for word in ("-c", key)), "fetch-pack", "--keep", serve)
        place = str(self.part.gitdir)
        which = (place, *wanted) if wanted else ("--all", place)
        try:
            listing = self.part.git(
                *fetch, "--lock-pack", "--no-progress", *which, timeout=_PATIENCE
            )
        except GitFailed as failure:  # the worker may have deleted its branch
            if "no such remote ref" not in failure.said:
                raise
            listing = failure.output
        # Before 2.46, git crashes if it checks a pack that it was not asked to lock.
        for keep in re.findall(r"^lock (.+\.keep)$", listing, re.M):
            (self.part.work / keep).unlink(missing_ok=True)
        found = {ref: at for at, ref in re.findall(r"^([0-9a-f]{40,64}) (\S+)$", listing, re.M)}
        # No ref of the user's may point at anything but a commit whose history is whole.
        commits = [f"{commit}^{{commit}}" for commit in found.values()] if wanted else []
        self.part.git("rev-list", "--quiet", "--objects", *commits, "--not", "--branches", "HEAD")
        return found

    def run(self, script: str, variables: Mapping[str, str], lines: Sequence[str]) -> None:
        """Runs a shell script on the thread's own repository, in the sandbox and without hooks.

        git-crypt has no key there and is turned off, so the script must not store or write a file.
        """
        options = list(NO_HOOKS)
        if (common_dir(self.part.source) / "git-crypt").is_dir():
            users = settings.read(self.part.source)
            crypt = [pair for pair in users if settings.CRYPT_FILTER.fullmatch(pair[0])]
            options += settings.without_filters(crypt)
        plain = f'git() {{ command git {shlex.join(options)} "$@"; }}\n'
        command = self._confined(["/bin/sh", "-c", plain + script], variables)
        with tempfile.TemporaryFile() as stdin:
            stdin.writelines(os.fsencode(line) + b"\n" for line in lines)
            stdin.seek(0)
            try:
                done = children.run(command, timeout=_PATIENCE, stdin=stdin)
            except children.Overdue as overdue:
                raise Refusal(f"Git in {self.part.work} hangs: {overdue}.") from None
        if done.status:
            raise GitFailed("update-ref", self.part.work, done.status, os.fsdecode(done.stderr))

    def _confined(self, argv: list[str], variables: Mapping[str, str] = {}) -> children.Command:
        env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        env |= IDENTITY
        # The variables are set here, as `fetch-pack` starts the command with its own environment.
        argv = ["env", "-i", *(f"{k}={v}" for k, v in {**env, **variables}.items()), *argv]
        return bubblewrap.offline(
            children.Command(argv, self.part.work, env), mounts(self.checkout)
        )
