"""Runs a project's own commands in a folder: as a worker would, and leaving nothing behind."""

import math
import os
import shlex
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio
import psutil
from anyio.to_thread import run_sync

from cruxd.config import Project
from cruxd.host.runs.ending import stopping
from cruxd.host.runs.folder import RunFolder
from cruxd.host.runs.starting import environment, scopes
from cruxd.host.sandbox import checkouts, confining, trash
from cruxd.protocol.base import new_id
from cruxd.system import children, files
from cruxd.system.linux import systemd, watch
from cruxd.system.linux.processes import Process
from cruxd.system.text import span

_TAIL = 4000
# A command must not outlive the daemon, as nobody would record its result. Its stdin is a pipe
# whose other end only the daemon holds, and this script kills the process group when that closes.
_TETHERED = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&-'
# What `setup` starts must live until the tests have ended, so the two share one sandbox. `setup`
# writes only to stderr, so the first byte on stdout says that it has passed.
_BOTH = 'sh -c "$1" >&2 || exit; echo; exec sh -c "$2" 2>&1'


async def failure_of(
    state: Path,
    project: Project,
    name: str,
    command: str,
    worktree: Path,
    record: Path | None = None,
) -> str | None:
    """Runs `setup` and then the command. Describes the first that fails, with its last output.

    Each gets the project's `timeout`. What `setup` starts lives until the command has ended. Only
    a `test` runs in the sandbox, as a deploy is the user's own act. `record` is as for `confine`.
    """
    mark = new_id()
    env = environment.of_daemon(os.environ, project) | stopping.MARKS.variable(mark)
    titles = (f"setup, `{project.setup}`", f"{name}, `{command}`")
    with ExitStack() as stack:
        record = record or Path(stack.enter_context(tempfile.NamedTemporaryFile()).name)
        scratch = state / "sandbox" / "tmp" / f"{os.getpid()}-{mark}"
        prepare = partial(_steps, state, project, name, command, record, scratch)
        steps = await run_sync(prepare, children.Command([], worktree, env))
        if (scope := await run_sync(scopes.properties, project)) is not None:
            steps = [_in_scope(step, scope) for step in steps]
        tether, held = os.pipe()
        try:
            for step in steps:
                if failure := await _run(step, tether, project.timeout, titles):
                    return failure + _about_hosts(project, confining.hosts_in(record, "blocked"))
            return None
        finally:
            os.close(tether)
            os.close(held)
            with anyio.CancelScope(shield=True):
                await stopping.sweep(RunFolder(state, mark))
                await run_sync(_clear_away, state, scratch)


def _clear_away(state: Path, scratch: Path) -> None:
    """Deletes a command's temporary files, and any that a process left when it was killed."""
    for folder in scratch.parent.glob("[0-9]*-*"):
        if folder == scratch or not psutil.pid_exists(int(folder.name.partition("-")[0])):
            trash.discard(state, [folder])


def _steps(
    state: Path,
    project: Project,
    name: str,
    command: str,
    record: Path,
    scratch: Path,
    where: children.Command,
) -> list[children.Command]:
    def step(setup: str | None, then: str, *, confined: bool) -> children.Command:
        plain = where._replace(argv=["/bin/sh", "-c", _BOTH, "sh", setup or "", then])
        if not (confined and project.sandbox):
            return plain
        confining.require()
        shown = checkouts.of_worktree(Path(where.cwd))
        return confining.confine(state, project, plain, shown, record=record, scratch=scratch)

    if name == "test":
        return [step(project.setup, command, confined=True)]
    setup = [step(project.setup, "", confined=True)] if project.setup else []
    return [*setup, step(None, command, confined=False)]


def _in_scope(step: children.Command, properties: list[str]) -> children.Command:
    """The command travels in a variable, because a new systemd-run expands any `${…}` it sees."""
    unwrap = ["/bin/sh", "-c", 'eval "unset CRUX_STEP; exec $CRUX_STEP"']
    argv = systemd.in_scope(f"cruxd-job-{new_id()}", properties, unwrap)
    return step._replace(argv=argv, env={**step.env, "CRUX_STEP": shlex.join(step.argv)})


async def _run(
    step: children.Command, tether: int, timeout: float, titles: tuple[str, str]
) -> str | None:
    tethered = step._replace(argv=["/bin/sh", "-c", _TETHERED, "sh", *step.argv])
    # Only the end of the output is wanted, and it may be huge.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as setup_output:

        def is_set_up() -> bool:
            return os.fstat(output.fileno()).st_size > 0

        child = children.start(tethered, stdin=tether, stdout=output, stderr=setup_output)
        process = Process.of_child(child.pid)
        try:
            with anyio.move_on_after(timeout or math.inf) as deadline:
                while process.alive() and not is_set_up():
                    with anyio.move_on_after(0.2):
                        await watch.exited(process)
                deadline.deadline = anyio.current_time() + (timeout or math.inf)
                await watch.exited(process)
        finally:
            if child.poll() is None:
                with anyio.CancelScope(shield=True):
                    await run_sync(children.end, child)
        if child.returncode == 0 and not deadline.cancelled_caught:
            return None
        title = f"The project's {titles[is_set_up()]}"
        said = files.last_words(output if is_set_up() else setup_output, _TAIL)
    if deadline.cancelled_caught:
        return f"{title}, was stopped after {span(timeout)}.\n{said}".rstrip()
    return f"{title}, failed with exit status {child.returncode}.\n{said}".rstrip()


def _about_hosts(project: Project, blocked: tuple[str, ...]) -> str:
    key = f"projects.{project.slug}.hosts"
    return f"\nThe sandbox blocked {', '.join(blocked)}. See `{key}`." if blocked else ""
