"""What a host will do when the server asks. An errand names one of these tasks, never a command."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from cruxd.config import Config
from cruxd.protocol.hosts import Errand
from cruxd.system.errors import Refusal

Task = Callable[[Path, Config, Any], Awaitable[Any]]
T = TypeVar("T", bound=Task)
_TASKS: dict[str, Task] = {}


def errand(task: T) -> T:
    """Registers a task under its name. Its `details` parameter names the model that it takes.

    A host that is killed halfway does the errand again, so a task must be safe to repeat.
    """
    _TASKS[task.__name__] = task
    return task


async def do(state: Path, config: Config, asked: Errand) -> Any:
    if not (task := _TASKS.get(asked.task)):
        raise Refusal(f"This host does not know the errand {asked.task}. Upgrade it.")
    return await task(state, config, get_type_hints(task)["details"].model_validate(asked.details))


for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
