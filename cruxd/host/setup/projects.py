"""Which folder each project is on this host: from the configuration, or registered on first use."""

import re
from pathlib import Path

from cruxd.system import git, paths
from cruxd.system.json_store import JsonStore
from cruxd.system.toml import read_toml

REGISTRY = "projects.json"


def _configured() -> dict[str, str]:
    """Read leniently, as validating the configuration would double a command's run time."""
    tables = read_toml(paths.config_file()).get("projects")
    return {
        slug: table["repo"]
        for slug, table in (tables.items() if isinstance(tables, dict) else ())
        if isinstance(table, dict) and table.get("repo")
    }


def known(state: Path, configured: dict[str, str] | None = None) -> dict[str, Path]:
    configured = _configured() if configured is None else configured
    repos = JsonStore(state / REGISTRY).read() | configured
    return {slug: paths.typed(repo) for slug, repo in repos.items() if isinstance(repo, str)}


def root_of(folder: Path) -> Path:
    return git.main_checkout(folder) or folder.resolve()


def find(state: Path, folder: Path) -> str | None:
    """The project whose repo is this folder, or else the nearest above it in its git repo."""
    slugs = {repo.resolve(): slug for slug, repo in known(state).items()}
    if found := slugs.get(folder := folder.resolve()):
        return found
    below, root = folder.relative_to(git.nearest_checkout(folder) or folder), root_of(folder)
    return next((slugs[root / p] for p in (below, *below.parents) if root / p in slugs), None)


def register(state: Path, folder: Path) -> str:
    """The project of a folder. A new one is named after it."""
    if found := find(state, folder):
        return found
    root = root_of(folder)
    stem = re.sub(r"[^\w.-]+", "-", root.name.lower()).strip("._-")[:56] or "project"
    with JsonStore(state / REGISTRY).edit() as registry:
        taken = {name for name, repo in known(state).items() if repo.resolve() != root}
        slug, number = stem, 1
        while slug in taken:
            number += 1
            slug = f"{stem}-{number}"
        registry[slug] = str(root)
    return slug
