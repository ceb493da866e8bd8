"""Runs a project's own commands in a folder: as a worker would, and leaving nothing behind."""

import math
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from cruxd.config import Project
from cruxd.host.branches import project_setup
from cruxd.host.runs import environment, stopping
from cruxd.host.runs.folder import RunFolder
from cruxd.protocol.base import new_id
from cruxd.system import children, files
from cruxd.system.linux import watch
from cruxd.system.linux.processes import Process
from cruxd.system.text import span

_TAIL = 4000
# A command must not outlive the daemon, as nobody would record its result. Its stdin is a pipe
# whose other end only the daemon holds, and this script kills the process group when that closes.
_TETHERED = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec /bin/sh -c "$1" 3<&-'


async def failure_of(
    state: Path, project: Project, name: str, command: str, worktree: Path
) -> str | None:
    """Runs `setup` and then the command. Describes the first that fails, with its last output.

    Each gets the project's `timeout`. What `setup` starts lives until the command has ended.
    """
    steps = {
        f"setup, `{project.setup}`": project_setup.script(project, worktree),
        f"{name}, `{command}`": command,
    }
    mark = new_id()
    env = environment.of_daemon(os.environ, project) | stopping.MARKS.variable(mark)
    tether, held = os.pipe()
    try:
        for step, script in steps.items():
            if script and (failure := await _run(script, worktree, env, tether, project.timeout)):
                return f"The project's {step}, {failure}"
        return None
    finally:
        os.close(tether)
        os.close(held)
        with anyio.CancelScope(shield=True):
            await stopping.sweep(RunFolder(state, mark))


async def _run(
    command: str, folder: Path, env: Mapping[str, str], tether: int, timeout: float
) -> str | None:
    tethered = children.Command(["/bin/sh", "-c", _TETHERED, "sh", command], folder, env)
    with tempfile.TemporaryFile() as output:  # only its end is wanted, and it may be huge
        child = children.start(tethered, stdin=tether, stdout=output, stderr=output)
        try:
            with anyio.move_on_after(timeout or math.inf) as deadline:
                await watch.exited(Process.of_child(child.pid))
        finally:
            if child.poll() is None:
                with anyio.CancelScope(shield=True):
                    await run_sync(children.end, child)
        if child.returncode == 0 and not deadline.cancelled_caught:
            return None
        said = files.last_words(output, _TAIL)
    if deadline.cancelled_caught:
        return f"was stopped after {span(timeout)}.\n{said}".rstrip()
    return f"failed with exit status {child.returncode}.\n{said}".rstrip()
