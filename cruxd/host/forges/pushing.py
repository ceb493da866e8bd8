"""The git steps of a pull request: fetching from the forge, taking in others' commits, pushing."""

from pathlib import Path

from yarl import URL

from cruxd.host.branches.merges.combining import Committer, merge_trees, own_files
from cruxd.host.branches.remotes import ONLY_OBJECTS, listed_as
from cruxd.host.branches.repository import NO_HOOKS, Repository
from cruxd.host.checks.paths import guarded
from cruxd.host.forges.client import ForgeDown
from cruxd.system.errors import Refusal
from cruxd.system.git import GitFailed, commit_of, git, head

_HELPER = '!f() { echo username=x-access-token; echo "password=$CRUX_FORGE_TOKEN"; }; f'
_ONLY_THE_BRANCH = ("--no-follow-tags", "--recurse-submodules=no")
# What git says of a network that is down, or of a branch that moved while it was being pushed.
_PASSING = (
    *("Could not resolve", "Failed to connect", "timed out", "Connection re", "unreachable"),
    *("returned error: 5", "returned error: 429", "hung up", "Empty reply", "early EOF"),
    *("stale info", "cannot lock ref"),
)


class Remote:
    """A project's remote. It moves none of the user's refs by fetching."""

    def __init__(self, repo: Path, name: str, site: URL, token: str) -> None:
        self.home = Repository(repo)
        self.name = name
        # Over HTTP, git offers the token to the forge alone. The empty value drops the user's own
        # helpers for that address, as git would ask each of them to store the token.
        helper = f"credential.{site.origin()}.helper"
        self._signing_in = ("-c", f"{helper}=", "-c", f"{helper}={_HELPER}")
        self._token = token

    def _git(self, *args: str) -> str:
        try:
            return git(
                self.home.top, *self._signing_in, *args, env={"CRUX_FORGE_TOKEN": self._token}
            )
        except GitFailed as failure:
            said = str(failure).replace(self._token, "***")  # A hook may print its environment.
            passing = any(sign in said for sign in _PASSING)
            raise (ForgeDown(said, 30) if passing else Refusal(said)) from None

    def tip(self, branch: str) -> str | None:
        """The remote's commit on the branch now, fetched if need be."""
        ref = f"refs/heads/{branch}"
        if commit := listed_as(ref, self._git("ls-remote", "--", self.name, ref)):
            self.fetch(commit, ref)
        return commit

    def fetch(self, commit: str, ref: str) -> bool:
        """Fetches the ref unless the commit is here, and says whether it is here afterwards."""
        if not commit_of(self.home.top, commit):
            self._git("fetch", "--quiet", *ONLY_OBJECTS, "--", self.name, ref)
        return commit_of(self.home.top, commit) is not None

    def push(self, commit: str, branch: str, replacing: str | None) -> None:
        """Moves the remote's branch to the commit, unless it has left `replacing` meanwhile."""
        if not branch.startswith(("crux/", "crux-")):
            raise Refusal(f"cruxd pushes only crux/ branches, and {branch} is not one.")
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{replacing or ''}"
        self._git("push", "--quiet", *_ONLY_THE_BRANCH, lease, "--", self.name, f"{commit}:{ref}")

    def try_push(self) -> None:
        """Signs in to push, and sends nothing."""
        nothing = ("--dry-run", "--no-verify", *_ONLY_THE_BRANCH)
        self._git("push", "--quiet", *nothing, "--", self.name, "+HEAD:refs/heads/crux/doctor")

    def unpublished(self, commits: list[str], base_tip: str) -> list[str]:
        """The subjects of the commits, up to these, that the remote is not known to have."""
        listing = ("rev-list", "--format=%s", *commits, "--not", base_tip, f"--remotes={self.name}")
        return git(self.home.top, *listing, "--").split("\n")[1::2]


def share_work(home: Repository, ours: str, theirs: str, *bases: str) -> bool:
    """Whether two commits have anything in common that none of the bases has."""
    own, other = (git(home.top, "rev-list", tip, "--not", *bases).split() for tip in (ours, theirs))
    return not set(own).isdisjoint(other)


def take_in(home: Repository, branch: str, worktree: Path, ours: str, theirs: str) -> str | None:
    """Merges `theirs` into the thread's branch. None if that is work for its worker."""
    merge = theirs
    if not home.contains(theirs, ours):
        if not (tree := merge_trees(home.top, ours, theirs).tree):
            return None
        message = f"Merge the commits that others pushed to {branch}"
        merge = Committer(home).commit(tree, message, ours, theirs)
    try:
        if home.owns(worktree) and head(worktree) == ours:
            git(worktree, *NO_HOOKS, "update-index", "-q", "--refresh")
            # It fails, and touches nothing, if uncommitted files are in the way.
            git(worktree, *NO_HOOKS, "read-tree", "-m", "-u", ours, merge)
        git(home.top, *NO_HOOKS, "update-ref", f"refs/heads/{branch}", merge, ours)
    except GitFailed:
        return None
    return merge


def ci_files(home: Repository, commit: str, base_tip: str, pushed: str | None) -> list[str]:
    """The CI files that a push would change, other than to what the base has."""
    own = {name for name in own_files(home.top, base_tip, commit) if guarded(name) == "ci"}
    if own and pushed:
        changed = git(home.top, "diff-tree", "-r", "-z", "--name-only", pushed, commit)
        own &= set(changed.split("\0"))
    return sorted(own)
