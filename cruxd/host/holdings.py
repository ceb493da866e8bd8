"""The runs, errands and mail that a host has in hand. Each is tried until it is done."""

import time
from collections.abc import Awaitable, Callable

import anyio
import structlog
from anyio.abc import TaskGroup

from cruxd.system.errors import Refusal
from cruxd.system.linux import disk

log = structlog.get_logger()

Task = Callable[[], Awaitable[None]]

_LONGEST_PAUSE = 30


class Holdings:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self.ids: set[str] = set()
        self.busy_at = time.monotonic()  # when the last one was done

    def hold(self, id: str, task: Task) -> None:
        """Does nothing if the id is held already. The task must be safe to start over."""
        if id not in self.ids:
            self.ids.add(id)
            self._tasks.start_soon(self._keep_at, id, task)

    async def _keep_at(self, id: str, task: Task) -> None:
        pause = 1
        while True:
            try:
                await task()
                break
            except (Refusal, OSError) as error:  # a full disk, or a server that says no
                if isinstance(error, OSError) and disk.is_full(error):
                    pause = 1  # An outcome must take the first room that there is.
                log.error("run_delayed", run=id, error=str(error))
            except Exception:  # a fault in one run must not stop the supervision of the others
                log.exception("run_delayed", run=id)
            await anyio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        self.ids.discard(id)
        self.busy_at = time.monotonic()
