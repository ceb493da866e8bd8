"""Where a project's repo and its threads' worktrees are on this host."""

from pathlib import Path

from cruxd.config import Config
from cruxd.host.setup import projects
from cruxd.system import paths
from cruxd.system.errors import Refusal


def worktree_path(state: Path, project: str, item: int) -> Path:
    return state / "worktrees" / project / str(item)


def repo_of(state: Path, config: Config, project: str) -> Path:
    repo = projects.known(state, config.repos()).get(project)
    if not repo:
        raise Refusal(f"This host has no folder for {project}. Run `cruxd init` in its repo.")
    if not repo.is_dir():
        raise Refusal(
            f"The folder of {project}, {repo}, is gone.\n"
            f"Restore it, or set projects.{project}.repo in {paths.config_file()}."
        )
    return repo
