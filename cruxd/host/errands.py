"""What a host will do when the server asks. An errand names one of these tasks, never a command."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, get_type_hints

from cruxd.config import Config
from cruxd.host.branches.diffs import diff_branch
from cruxd.host.branches.merging import merge_branch
from cruxd.host.changes.evidence import look_at_change, try_gate
from cruxd.host.runs.logs import logs
from cruxd.protocol.hosts.polling import Errand
from cruxd.system.errors import Refusal

Task = Callable[[Path, Config, Any], Awaitable[Any]]

# A host that is killed halfway does the errand again, so each of these must be safe to repeat.
_TASKS: dict[str, Task] = {
    task.__name__: task for task in (logs, diff_branch, merge_branch, look_at_change, try_gate)
}


async def do(state: Path, config: Config, asked: Errand) -> Any:
    if not (task := _TASKS.get(asked.task)):
        raise Refusal(f"This host does not know the errand {asked.task}. Upgrade it.")
    return await task(state, config, get_type_hints(task)["details"].model_validate(asked.details))
