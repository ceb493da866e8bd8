"""What the coordinator says to authors and to the lead. Each text names the command to run."""

from cruxd.coordinator import gates
from cruxd.coordinator.facts import Change, GateName


def name(change: Change) -> str:
    return f"{change.slug} (#{change.item})"


def state(change: Change) -> str:
    gate = gates.current(change)
    return f"{gate.name}: {gate.summary}" if gate else "every gate has passed"


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def task_list(change: Change) -> str:
    return "\n".join(
        f"{number}. [{'x' if task.done else ' '}] {task.text}"
        for number, task in enumerate(change.tasks, 1)
    )


def next_step(change: Change) -> str:
    """For the author: the gate's state, what to do about it, and the evidence against it."""
    gate = gates.current(change)
    parts = [f"{name(change)} is at {state(change)}."]
    if not gate or gate.waits_on != "author":
        return f"{parts[0]} That is not your move: you will hear if it comes back."
    if not gate.evidence:
        parts.append("Do the work in its worktree, and commit it.")
        if not all(task.done for task in change.tasks):
            check = f"Check off each task as you finish it: `crux change check {change.slug} N`."
            parts += [check, task_list(change)]
        return "\n\n".join(parts)
    parts.append(
        f"Run `git merge {gate.evidence.into}` in its worktree, mend the result, and commit."
        if gate.name == "merge"
        else "Mend that, and commit. Only a new commit is tested and reviewed again."
    )
    return "\n\n".join([*parts, quoted(gate.evidence.findings or gate.evidence.detail)])


def assignment(change: Change, text: str, agent: str, *, native: bool) -> str:
    claim = f"crux change claim {change.slug} --actor {agent}"
    ask = f" Acknowledge with `{claim}`, which prints its worktree."
    return (
        f"{name(change)} is now yours.{ask * (not native)} cruxd runs the tests and the review "
        f"itself. Do not merge or push it.\n\n{next_step(change)}\n\nThe change:\n\n{quoted(text)}"
    )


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
    failed = gate.evidence and gate.name != "review"
    move = f"{again} tries again." if failed else moves[gate.name]
    return f"{name(change)} is at {state(change)}. {move}"


def no_lead(project: str) -> str:
    return (
        f"no-lead: {project} has open changes and no lead with a grant, so the coordinator nudges "
        f"nobody and starts nothing. To let it, run `cruxd grant lead-{project} --scope "
        "nudge,spawn`."
    )
