"""What the coordinator says to authors and to the lead. Each text names the command to run."""

from cruxd.protocol.changes.facts import Change
from cruxd.protocol.changes.names import GateName
from cruxd.server.changes.policy import gates
from cruxd.system.markdown import quoted


def name(change: Change) -> str:
    return f"{change.slug} (#{change.item})"


def state(change: Change) -> str:
    gate = gates.current(change)
    return f"{gate.name}: {gate.summary}" if gate else "every gate has passed"


def task_list(change: Change) -> str:
    return "\n".join(
        f"{number}. [{'x' if task.done else ' '}] {task.text}"
        for number, task in enumerate(change.tasks, 1)
    )


def _to_do(change: Change) -> list[str]:
    gate = gates.current(change)
    if not gate or gate.waits_on != "author":
        return ["That is not your move: you will hear if it comes back."]
    if evidence := gate.evidence:
        mend = "Mend that, and commit. Only a new commit is tested and reviewed again."
        if gate.name == "merge" or evidence.cause == "conflict":
            mend = f"Run `git merge {evidence.into}` in its worktree, mend the result, and commit."
        return [mend, quoted(evidence.findings or evidence.detail)]
    work = "Do the work in its worktree, and commit it."
    if all(task.done for task in change.tasks):
        return [work]
    check = f"Check off each task as you finish it: `crux change check {change.slug} N`."
    return [f"{work} {check}", task_list(change)]


def next_step(change: Change) -> str:
    """For the author: the gate's state, what to do about it, and the evidence against it."""
    return "\n\n".join(filter(None, [f"{name(change)} is at {state(change)}.", *_to_do(change)]))


def assignment(change: Change, text: str, agent: str, *, native: bool) -> str:
    claim = f"crux change claim {change.slug} --actor {agent}"
    ask = "" if native else f" Acknowledge with `{claim}`, which prints its worktree."
    rules = "cruxd runs the tests and the review itself. Do not merge or push it."
    steps = [next_step(change)] if change.has_work else _to_do(change)
    opening = f"{name(change)} is now yours.{ask} {rules}"
    return "\n\n".join([opening, *steps, "The change:", quoted(text)])


def offer(change: Change, agent: str) -> str:
    return (
        f"{name(change)} is ready, and nobody holds it: {change.title}\n\n"
        f"Take it with `crux change claim {change.slug} --actor {agent}`."
    )


def request(change: Change) -> str:
    """For the lead or the owner, when the next move is theirs."""
    gate, slug = gates.current(change), change.slug
    if not gate:
        return f"{name(change)} has passed every gate. Close it with `crux complete {slug}`."
    again = f"`crux change show {slug}` has its output, and `crux change run {slug} {gate.name}`"
    moves: dict[GateName, str] = {
        "review": f"`crux change show {slug}` has the findings. Direct its author with `crux swarm "
        f"nudge`, start another round with `crux change review {slug}`, or drop it.",
        "merge": f"The earlier gates have passed. Merge it with `crux merge {change.item}`.",
        "push": f"Push it with `crux change run {slug} push`.",
        "deploy": f"Deploy it with `crux change run {slug} deploy`.",
    }
    failed = gate.evidence and gate.name not in ("review", "merge")
    move = f"{again} tries again." if failed else moves[gate.name]
    return f"{name(change)} is at {state(change)}. {move}"


def no_lead(project: str) -> str:
    return (
        f"no-lead: {project} has open changes and no lead with a grant, so the coordinator nudges "
        f"nobody and starts nothing. To let it, run `cruxd grant lead-{project} --scope "
        "nudge,spawn`."
    )
