"""Puts a run's brief together. A worker's has the rules, its task, attachments and messages."""

import secrets
from pathlib import Path
from typing import NamedTuple

from cruxd.agents.interface import Agent
from cruxd.config import Config, Project
from cruxd.contract import access, brief, letters
from cruxd.host.leads import briefs
from cruxd.host.messages import inbox
from cruxd.host.places import repo_of
from cruxd.host.runs.folder import RunFolder, spec_of
from cruxd.host.runs.following import progress
from cruxd.host.runs.starting.placing import Place
from cruxd.protocol.hosts.polling import Assignment


class Briefing(NamedTuple):
    prompt: str
    rules: str | None = None  # These go beside the prompt, if they cannot be a part of it.
    mark: str | None = None


def is_worker(assignment: Assignment) -> bool:
    """Whether the run may edit. One with no thread may not, as it is in the user's checkout."""
    return assignment.kind in access.EDITORS and assignment.item is not None


def of_run(
    folder: RunFolder, config: Config, project: Project, assignment: Assignment, place: Place
) -> Briefing:
    if assignment.kind == "lead":
        standing = _lead_brief(folder.state, config, assignment, place.workdir)
        return Briefing(f"{standing}\n\n{assignment.brief}")
    if is_worker(assignment):
        agent, worktree = config.agent(assignment.cli), place.branch is not None
        return _of_worker(folder, assignment, agent, project, worktree=worktree)
    return Briefing(assignment.brief)


def afresh_if_moved(state: Path, config: Config, assignment: Assignment) -> Assignment:
    """Gives a lead a new conversation if its repo has moved, as the old one cannot follow it."""
    before = spec_of(state, assignment.resume_run) if assignment.kind == "lead" else None
    if not before or before.workdir == str(repo_of(state, config, assignment.project)):
        return assignment
    return assignment.model_copy(update={"resume": None, "resume_run": None, "spent": 0})


def afresh_if_expired(state: Path, assignment: Assignment) -> Assignment:
    """Turns a resume into a new conversation, if the transcript that it left has gone since."""
    before = spec_of(state, assignment.resume_run) if assignment.afresh else None
    if not before or progress.transcript(before):
        return assignment
    task = brief.extended(assignment.afresh or "", assignment.brief)
    return assignment.model_copy(update={"brief": task, "resume": None, "spent": 0})


def _lead_brief(state: Path, config: Config, assignment: Assignment, repo: Path) -> str:
    """A lead gets its whole brief, unless its conversation has already heard the current text."""
    text = briefs.refresh(state, config, assignment.project, repo, native=True)
    path = briefs.path_of(state, assignment.project)
    if not (assignment.resume and assignment.resume_run):
        return text
    before = RunFolder(state, assignment.resume_run)
    spec, outcome = before.spec(), before.outcome()
    if spec and outcome and outcome.ending == "reported" and path.stat().st_ctime < spec.at:
        # The path lets the lead read its brief again if compaction has dropped it.
        return f"Your brief, {path}, still holds."
    return f"This is your brief as it now stands. It replaces any earlier one.\n\n{text}"


def _of_worker(
    folder: RunFolder, assignment: Assignment, agent: Agent, project: Project, *, worktree: bool
) -> Briefing:
    assert assignment.item is not None
    mark = secrets.token_hex(4)
    surroundings = brief.surroundings(
        project.test,
        sandboxed=project.sandbox,
        hosts=project.hosts,
        read=project.read,
        write=project.write,
    )
    rules = f"{brief.rules(assignment.item, mark, worktree=worktree)}\n{surroundings}"
    waiting = {letter.id for letter in assignment.letters}
    loose = [file for file in assignment.files if file.message not in waiting]
    enclosed = inbox.paths(folder, loose)
    rest = [letters.file_list(enclosed)] if enclosed else []
    for letter in assignment.letters:
        own = [file for file in assignment.files if file.message == letter.id]
        rest.append(letters.whole(letter, mark, inbox.paths(folder, own)))
    if not (agent.hook and agent.hook.expands(assignment.brief)):
        prompt = "\n\n".join([rules, "Your task:", assignment.brief, *rest])
        return Briefing(f"{prompt}\n", mark=mark)
    # A slash command must open the prompt, and all that follows it becomes its arguments.
    command, added = brief.split(assignment.brief)
    return Briefing(command, "\n\n".join(filter(None, (rules, added, *rest))), mark)
