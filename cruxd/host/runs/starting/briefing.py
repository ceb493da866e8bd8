"""Puts a worker's brief together: the rules, its task, its attachments and its messages."""

import secrets
from typing import NamedTuple

from cruxd.agents.interface import Agent
from cruxd.config import Project
from cruxd.contract import brief, letters
from cruxd.host.messages import inbox
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.following import progress
from cruxd.protocol.hosts.polling import Assignment


class Briefing(NamedTuple):
    prompt: str
    rules: str | None = None  # These go beside the prompt, if they cannot be a part of it.
    mark: str | None = None


def afresh_if_expired(folder: RunFolder, assignment: Assignment) -> Assignment:
    """Turns a resume into a new conversation, if the transcript that it left has gone since."""
    before = (
        assignment.afresh
        and assignment.resume_run
        and RunFolder(folder.state, assignment.resume_run).spec()
    )
    if not isinstance(before, Spec) or progress.transcript(before):
        return assignment
    task = brief.extended(assignment.afresh or "", assignment.brief)
    return assignment.model_copy(update={"brief": task, "resume": None, "spent": 0})


def of_worker(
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
    enclosed = inbox.paths(
        folder, (file for file in assignment.files if file.message not in waiting)
    )
    rest = [letters.file_list(enclosed)] if enclosed else []
    for letter in assignment.letters:
        files = inbox.paths(
            folder, (file for file in assignment.files if file.message == letter.id)
        )
        rest.append(letters.whole(letter, mark, files))
    if not (agent.hook and agent.hook.expands(assignment.brief)):
        return Briefing(
            "\n\n".join([rules, "Your task:", assignment.brief, *rest]) + "\n", None, mark
        )
    # A slash command must open the prompt, and all that follows it becomes its arguments.
    command, added = brief.split(assignment.brief)
    return Briefing(command, "\n\n".join(filter(None, (rules, added, *rest))), mark)
