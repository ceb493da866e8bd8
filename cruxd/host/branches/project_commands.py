"""Runs a project's own commands in a folder: as a worker would, and leaving nothing behind."""

import math
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import anyio

from cruxd.config import Project
from cruxd.host.runs import environment, stopping
from cruxd.host.runs.folder import RunFolder
from cruxd.protocol.base import new_id
from cruxd.system import files
from cruxd.system.text import span

_TAIL = 4000
# Nobody would hear the result once we are killed, so the end of our pipe ends its process group.
_TETHERED = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec /bin/sh -c "$1" 3<&-'


async def first_failure(
    state: Path, project: Project, steps: Mapping[str, str | None], folder: Path
) -> str | None:
    """Runs the named commands in order, and describes the first that fails, with its last output.

    Each gets the project's `timeout`. What `setup` starts lives until the last step has ended.
    """
    mark = new_id()
    env = environment.of_daemon(os.environ, project) | stopping.MARKS.variable(mark)
    tether, held = os.pipe()
    try:
        for name, command in steps.items():
            if command and (failure := await _run(command, folder, env, tether, project.timeout)):
                return f"The project's {name}, `{command}`, {failure}"
        return None
    finally:
        os.close(tether)
        os.close(held)
        with anyio.CancelScope(shield=True):
            await stopping.sweep(RunFolder(state, mark))


async def _run(
    command: str, folder: Path, env: Mapping[str, str], tether: int, timeout: float
) -> str | None:
    with tempfile.TemporaryFile() as output:  # a pipe would stay open as long as any child lives
        process = await anyio.open_process(
            ["/bin/sh", "-c", _TETHERED, "sh", command],
            cwd=folder,
            env=env,
            stdin=tether,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        async with process:
            with anyio.move_on_after(timeout or math.inf) as deadline:
                if await process.wait() == 0:
                    return None
            if process.returncode is None:
                process.kill()
        said = files.last_words(output, _TAIL)
    if deadline.cancelled_caught:
        return f"was stopped after {span(timeout)}.\n{said}".rstrip()
    return f"failed with exit status {process.returncode}.\n{said}".rstrip()
