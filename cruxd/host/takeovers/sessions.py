"""Opens a thread's conversation for a person, and clears up when they have left.

A worker wrote the files that the agent CLI is about to load, so the person's session runs in the
same sandbox as the worker did.
"""

import os
import shutil
from pathlib import Path

from anyio.to_thread import run_sync

from cruxd.agents.interface import Request
from cruxd.config import Config, command_key
from cruxd.contract import access
from cruxd.host import places
from cruxd.host.branches.checkout import Checkout
from cruxd.host.branches.survey import of_worktree
from cruxd.host.runs.costs import spending
from cruxd.host.runs.folder import RunFolder, Spec, spec_of
from cruxd.host.runs.starting import environment
from cruxd.host.sandbox import allowances, launching, runs
from cruxd.protocol.takeovers.operations import AwaitReturn, Returned
from cruxd.protocol.takeovers.routes import Conversation
from cruxd.system import children, files
from cruxd.system.errors import Refusal
from cruxd.system.folders import delete
from cruxd.system.linux import watch
from cruxd.system.linux.processes import Process


def _folder(state: Path, id: str) -> RunFolder:
    return RunFolder(state, id, at=state / "takeovers" / id)


def command(
    state: Path, config: Config, item: int, id: str, talk: Conversation
) -> children.Command:
    """The command that the caller is to become."""
    agent, project = config.agent(talk["cli"]), config.with_cli(talk["project"], talk["cli"])
    project = allowances.for_thread(state, project, item)
    workdir, program = Path(talk["workdir"]), project.argv[0]
    env = environment.of_caller(os.environ, config, project)
    if not workdir.is_dir():
        raise Refusal(f"{workdir} is gone. `cruxd say {item} TEXT` makes it again, and resumes.")
    if not shutil.which(program, path=env.get("PATH")):
        raise Refusal(f"{program} cannot be run. Set {command_key(talk['cli'])}.")
    folder = _folder(state, id)
    (folder.path / "agent").mkdir(0o700, parents=True)
    last = spec_of(state, talk["run"])
    request = Request(
        settings=project,
        access=access.of_editor("worker", project.test),
        env=env | {"CRUX_ITEM": str(item)},  # An agent may file conversations by their thread.
        workdir=str(workdir),
        folder=str(folder.path / "agent"),
        resume=talk["session_id"],
        model=(last and last.model) or project.model,
        budget_usd=0,
        sandboxed=project.sandbox,
        repo=str(places.repo_of(state, config, talk["project"])) if talk["worktree"] else None,
    )
    invocation = agent.headless(request)  # Its variables and files hold for a person's session too.
    for name, text in invocation.files.items():
        files.write(folder.path / "agent" / name, text.encode())
    folder.begin(
        Spec.now(
            talk["run"],
            item,
            cli=agent.name,
            session_id=talk["session_id"],
            transcripts=invocation.transcripts,
            workdir=str(workdir),
            base=talk["base"] if talk["worktree"] else None,
        )
    )
    argv = [*project.argv, *agent.attended(request)]
    env = {name: value for name, value in invocation.env.items() if name != "CRUX_ITEM"}
    plain = children.Command(argv, workdir, env)
    if not project.sandbox:
        return plain
    return launching.confine(folder, project, agent, request, invocation, plain)[0]


async def await_return(state: Path, config: Config, details: AwaitReturn) -> Returned:
    await watch.exited(Process(*details.process))
    return await run_sync(_clear_up, _folder(state, details.id))


def _clear_up(folder: RunFolder) -> Returned:
    if not (spec := folder.spec()):
        delete(folder.path)
        return Returned()
    runs.finish(folder)
    found = None
    if spec.base and spec.workdir and (checkout := Checkout.holding(Path(spec.workdir))):
        # This also brings the person's commits out of the sandbox.
        found = of_worktree(checkout.top, spec.base, f"refs/crux/{spec.item}/{folder.run}")
    total = spending.Tab(folder, spec).read_on().total_cost_usd
    left = Returned(run=spec.run, total_cost_usd=total, diffstat=found.diffstat if found else None)
    delete(folder.path)
    return left
