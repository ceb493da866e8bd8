"""A lead's brief on disk: cruxd's to keep up to date, until the user edits it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cruxd.config import Config
from cruxd.contract import access, lead_brief
from cruxd.protocol.wire import TEXT_LIMIT
from cruxd.system import files


def path_of(state: Path, slug: str) -> Path:
    return state / "leads" / f"{slug}.md"


def refresh(state: Path, config: Config, slug: str, repo: Path, *, native: bool) -> str:
    """Returns the brief in force. A hidden copy of our last text reveals a user's edits."""
    path = path_of(state, slug)
    ours = path.with_name(f".{path.name}.generated")
    project = config.project(slug)
    text = lead_brief.for_lead(
        slug,
        str(repo),
        project.test,
        native=native,
        may=project.lead_may,
        description=project.description,
        instructions=project.lead_instructions,
    )
    if path.exists():
        found = files.read_text(path, TEXT_LIMIT)
        if found == text or not (ours.exists() and ours.read_bytes() == path.read_bytes()):
            return found
    path.parent.mkdir(0o700, exist_ok=True)
    for file in (path, ours):
        files.publish(file, text.encode(errors="replace"))
    return text


def lead_access(state: Path, slug: str, commands: Sequence[str] = ()) -> access.Access:
    """Beside its repo, a lead may read its brief and its workers' worktrees."""
    reader = access.of_reader("lead")
    return replace(
        reader,
        commands=(*reader.commands, *commands),
        files=(os.path.realpath(path_of(state, slug)),),
        folders=(os.path.realpath(state / "worktrees" / slug),),
    )
