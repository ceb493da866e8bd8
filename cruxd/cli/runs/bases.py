"""Works out where a new worktree will start, and refuses now what could only fail at its launch."""

from pathlib import Path

from cruxd.cli.common import output
from cruxd.cli.runs import settings
from cruxd.host.setup import projects
from cruxd.system import git, paths
from cruxd.system.errors import Refusal

_REMOTE_PATIENCE = 30


def choose(project: str, asked: str | None) -> dict[str, str | None]:
    """The `base` and `trunk` of a run's options. Its host decides whatever is not known here."""
    state, here = paths.state_dir(), Path.cwd()
    home = projects.known(state).get(project)
    checkout = here if projects.find(state, here) == project else home
    if not (home and checkout and (top := git.nearest_checkout(checkout))):
        if asked and home and home.is_dir():
            raise Refusal(f"{home} is not a git repo, so it has no {asked}. Leave out --base.")
        return {"base": asked}
    if not (head := git.head(checkout)):
        raise Refusal(
            f"{checkout} has no commits, so a worktree has nothing to start from.\n"
            "Commit something first, or work in the checkout itself with `spawn --in-place`."
        )
    if home.is_dir() and not git.owning_checkout(home):
        raise Refusal(
            f"{home} lies in the repo {top}, which tracks nothing in it, so a worktree would lack "
            "it.\nCommit it, run `git init` in it, or work in it with `spawn --in-place`."
        )
    _mention_empty_submodules(top)
    trunk = git.branch(checkout)
    table = settings.of_project(project)
    if table.get("sandbox", True) and _signs(checkout):
        output.say_once(
            "Workers have no key, so `merge` will squash their commits into one that it signs."
        )
    if named := asked or table.get("base"):
        return {"base": _checked(checkout, str(named)), "trunk": trunk}
    # In a large checkout, finding out would take longer than all the rest of a start.
    if not git.is_large(top) and git.is_dirty(checkout):
        output.say(
            f"The worktree starts at {head[:8]}. Uncommitted changes in {checkout} stay behind."
        )
    return {"base": head, "trunk": trunk}


def _signs(checkout: Path) -> bool:
    return git.ask(checkout, "config", "--type=bool", "commit.gpgSign") == "true"


def _checked(checkout: Path, name: str) -> str:
    """A branch keeps its name, and is looked up when the run starts. All else becomes a commit."""
    if name.isprintable() and not name.startswith("-"):
        if remote := git.remote_branch(checkout, name):
            known = git.commit_of(checkout, f"refs/remotes/{name}")
            ask = ("ls-remote", "--heads", "--", remote[0], f"refs/heads/{remote[1]}")
            if known or git.git(checkout, *ask, timeout=_REMOTE_PATIENCE):
                return name
            raise Refusal(f"{remote[0]} has no branch {remote[1]}. Name another base.")
        if commit := git.commit_of(checkout, name):
            local = git.ask(checkout, "show-ref", "--verify", "--quiet", f"refs/heads/{name}")
            return commit if local is None else name
    raise Refusal(f"{checkout} has no commit or branch {name!r}. Fetch it, or name another base.")


def _mention_empty_submodules(top: Path) -> None:
    if (top / ".gitmodules").exists():
        from cruxd.host.branches.submodules import declared

        if empty := [path for path in declared(top) if not (top / path / ".git").exists()]:
            output.say_once(
                f"Warning: these submodules are empty here, and so in the worktree: "
                f"{', '.join(empty)}. `git submodule update --init` fills them."
            )
