"""Pushes a branch to a git remote, and asks a remote what it has."""

from pathlib import Path

from cruxd.host.branches.repository import Repository
from cruxd.system.errors import Refusal
from cruxd.system.git import GitFailed, commit_of, git

# With these, a fetch brings commits and moves none of the user's refs.
ONLY_OBJECTS = ("--no-tags", "--no-write-fetch-head", "--refmap=", "--recurse-submodules=no")


def push(repo: Path, branch: str, remote: str = "origin") -> None:
    """Pushes the branch under its own name, and never by force."""
    home = _with_remote(repo, remote)
    home.existing_tip(branch)
    both_sides = f"refs/heads/{branch}:refs/heads/{branch}"  # else the configuration may add a +
    try:
        git(home.top, "push", "--quiet", "--", remote, both_sides)
    except GitFailed as failure:
        if "[rejected]" not in failure.said:
            raise
        raise Refusal(
            f"{remote} has commits on {branch} that {repo} lacks. Pull them, and push again."
        ) from failure


def remote_has(repo: Path, commit: str, branch: str, remote: str = "origin") -> bool:
    """Whether the remote's branch has the commit now, whatever the last fetch said."""
    home, ref = _with_remote(repo, remote), f"refs/heads/{branch}"
    home.tip(branch)  # refuses a name that is a pattern or a refspec
    if not (theirs := listed_as(ref, git(home.top, "ls-remote", "--", remote, ref))):
        return False
    if commit_of(home.top, theirs) is None:
        git(home.top, "fetch", "--quiet", *ONLY_OBJECTS, "--", remote, ref)
    found = commit_of(home.top, commit)
    return found is not None and home.contains(theirs, found)


def listed_as(ref: str, listing: str) -> str | None:
    """The commit of a ref in the output of `ls-remote`, which also lists refs that end like it."""
    rows = (line.partition("\t") for line in listing.split("\n"))
    return next((commit for commit, _, name in rows if name == ref), None)


def _with_remote(repo: Path, remote: str) -> Repository:
    """Only a remote that the user has configured will do, never a URL."""
    home = Repository(repo)
    if remote not in git(home.top, "remote").splitlines():
        raise Refusal(f"{repo} has no remote {remote!r}. Add it with `git remote add`.")
    return home
