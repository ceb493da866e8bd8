"""The part of `init` that tries a project's commands in the sandbox, and proposes its hosts."""

from pathlib import Path

import click

from cruxd.cli.common import output
from cruxd.config import load_config
from cruxd.host.sandbox import allowances, trials
from cruxd.protocol.sandbox.operations import Allowance
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import bubblewrap


def try_project(
    state: Path, slug: str, repo: Path, *, asking: bool, yes: bool
) -> dict[str, object]:
    """Says how the commands fared, saves the hosts that the user accepts, and returns the facts."""
    project = load_config().project(slug)
    untried: dict[str, object] = {"trial": None, "hosts": project.hosts, "proposed_hosts": []}
    if not project.sandbox:
        return untried
    if trouble := bubblewrap.trouble():
        output.say(f"Warning: `spawn` and `merge` will be refused. {trouble}")
        return untried
    if not ((project.setup or project.test) and trials.can_try(repo)):
        return untried
    names = " and ".join(key for key in ("setup", "test") if getattr(project, key))
    try:
        with output.waiting(f"Trying {names} in the sandbox"):
            failure, used = trials.explore(state, project, repo)
    except Refusal as refusal:
        failure, used = str(refusal), []
    output.say(failure or f"In the sandbox, your {names} command{'s' * ('and' in names)} passed.")
    question = f"They reached {', '.join(used)}. Let this project's workers reach them?"
    taken = bool(used) and (yes or (asking and click.confirm(question, default=True, err=True)))
    if taken:
        allowances.save(project, Allowance(hosts=tuple(used)))
        output.say(f"Workers may now reach {', '.join(used)}.")
    elif used and not asking:
        output.say(f"Proposed hosts: {', '.join(used)} (--yes takes them)")
    return {
        "trial": {"passed": failure is None, "failure": failure},
        "hosts": [*project.hosts, *(used if taken else ())],
        "proposed_hosts": used,
    }
