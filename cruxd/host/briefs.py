"""A lead's brief on disk: cruxd's to keep up to date, until the user edits it."""

from pathlib import Path

from cruxd.config import Config
from cruxd.protocol.wire import TEXT_LIMIT
from cruxd.swarm import brief
from cruxd.system import files


def path_of(state: Path, slug: str) -> Path:
    return state / "leads" / f"{slug}.md"


def refresh(state: Path, config: Config, slug: str, repo: Path, *, native: bool) -> str:
    """Returns the brief in force. The hidden copy is how an edit is told from an old version."""
    for folder in (state / "worktrees", *_readable(state, slug)):
        folder.mkdir(0o700, exist_ok=True)
    path = path_of(state, slug)
    ours = path.with_name(f".{path.name}.generated")
    text = brief.for_lead(slug, str(repo), config.project(slug).test, native=native)
    if path.exists():
        found = files.read_text(path, TEXT_LIMIT)
        if found == text or not (ours.exists() and ours.read_bytes() == path.read_bytes()):
            return found
    for file in (path, ours):
        files.publish(file, text.encode(errors="replace"))
    return text


def folder_flags(state: Path, slug: str) -> list[str]:
    """Lets a lead read its brief and its workers' worktrees, beside its repo."""
    return [f"--add-dir={folder}" for folder in _readable(state, slug)]


def _readable(state: Path, slug: str) -> tuple[Path, ...]:
    return path_of(state, slug).parent, state / "worktrees" / slug
