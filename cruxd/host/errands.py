"""What a host will do when the server asks. An errand names one of these tasks, never a command."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import BaseModel

from cruxd.config import Config
from cruxd.host.branches.merges.diffs import diff_branch
from cruxd.host.branches.merges.merging import merge_branches
from cruxd.host.changes.evidence import look_at_change, try_gate
from cruxd.host.checks.checking import check_branch, survey_branches
from cruxd.host.forges.issues import read_issue
from cruxd.host.forges.publishing import publish_branch
from cruxd.host.forges.watching import look_at_forge
from cruxd.host.runs.following.logs import logs
from cruxd.host.sandbox.allowances import allow_always
from cruxd.host.takeovers.sessions import await_return
from cruxd.protocol.hosts.errands import Details
from cruxd.protocol.hosts.polling import Errand
from cruxd.system.errors import Refusal

Task = Callable[[Path, Config, Any], Awaitable[object]]

# After a crash a task runs again, unless answering.py gives it a reply for an interruption.
_TASKS: list[Task] = [
    logs,
    await_return,
    diff_branch,
    merge_branches,
    check_branch,
    survey_branches,
    look_at_change,
    try_gate,
    publish_branch,
    look_at_forge,
    read_issue,
    allow_always,
]

# Each task serves the errands whose details have the type of its `details` parameter.
_BY_DETAILS: dict[type[Details[object]], Task] = {
    get_type_hints(task)["details"]: task for task in _TASKS
}


async def do(state: Path, config: Config, errand: Errand) -> object:
    """Carries out an errand, and returns its answer as JSON data."""
    for kind, task in _BY_DETAILS.items():
        if kind.task == errand.task:
            answer = await task(state, config, kind.model_validate(errand.details))
            return answer.model_dump(mode="json") if isinstance(answer, BaseModel) else answer
    raise Refusal(
        f"This host does not know the errand {errand.task}. Upgrade it.", "version_mismatch"
    )
