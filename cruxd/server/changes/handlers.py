"""Changes: adding and editing them, their claims, their gates, and completing them."""

import re
from typing import Never

from cruxd.config import load_gates
from cruxd.protocol.base import LEADS
from cruxd.protocol.changes.facts import COORDINATOR, Change, Member, Task
from cruxd.protocol.changes.names import GateName
from cruxd.protocol.changes.operations import (
    AddChange,
    CheckTasks,
    ClaimChange,
    Complete,
    EditChange,
    Gather,
    ReleaseChange,
    ReviewChange,
    RunGate,
    ShowChange,
)
from cruxd.protocol.changes.routes import ChangeRecord, ChangeReply, GateResult
from cruxd.protocol.checks.errands import CheckBranch
from cruxd.protocol.threads.routes import ThreadClosed
from cruxd.server.changes import changes, claims, evidence, replies, roster, turns
from cruxd.server.changes.policy import gates, wording
from cruxd.server.changes.queries import (
    ADD_CHANGE,
    CLAIM_HEARTBEAT,
    LEDGER_OF,
    OWNERS_HOLD,
    SET_HOLDER,
)
from cruxd.server.checks import flow, records, reviews
from cruxd.server.hosts import errands
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.leads import members
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.closing import close
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

_CHECKBOX = re.compile(r"^[ \t]*[-*] \[([ xX])\] +(\S.*)", re.MULTILINE)
_MOST_TASKS = 200


def _tasks(*tasks: Task) -> tuple[Task, ...]:
    if len(tasks) > _MOST_TASKS:
        raise Refusal(
            f"A change may have up to {_MOST_TASKS} tasks. Split it into several.", "invalid"
        )
    return tasks


async def add(tx: Tx, caller: Caller, op: AddChange) -> ChangeReply:
    if taken := await changes.named(tx, op.slug):
        raise Refusal(f"There is already a change {wording.name(taken)}. Choose another slug.")
    project = caller.project or op.project
    boxes = (Task(text=one_line(t, 200), done=x != " ") for x, t in _CHECKBOX.findall(op.text))
    tasks = _tasks(*boxes, *(Task(text=text) for text in op.tasks))
    title = one_line(_CHECKBOX.sub("", op.text), 200) or None
    thread = await threads.create_for(tx, caller, project, op.text, title=title)
    await tx.run(
        ADD_CHANGE,
        item=thread.id,
        slug=op.slug,
        role=op.role,
        ready=op.ready,
        gates=changes.as_json(load_gates(project)),
        tasks=changes.as_json(tasks),
    )
    await tx.run(SET_HOLDER, item=thread.id, owner=caller.kind == "human")
    await turns.REACTOR.follow(tx, thread.id)
    tx.ring(changes.TOPIC)
    return await replies.current(tx, thread.id)


async def show(tx: Tx, caller: Caller, op: ShowChange) -> ChangeRecord:
    change = await changes.find(tx, op.slug, caller, closed_too=True)
    if caller.role in ("worker", "review"):
        await threads.load(tx, change.item, caller)
    return {
        **replies.change(change),
        "evidence": [replies.evidence(found) for found in change.evidence],
        "ledger": await tx.all(LEDGER_OF, item=change.item),
    }


async def edit(tx: Tx, caller: Caller, op: EditChange) -> ChangeReply:
    change = await changes.find(tx, op.slug, caller)
    if op.reload_gates and caller.kind != "human":
        raise Refusal("Only the user may alter a change's gates.", "forbidden")
    owners_hold = await tx.first(OWNERS_HOLD, item=change.item)
    if op.ready and owners_hold and caller.kind != "human":
        raise Refusal(
            f"The owner holds {op.slug}, so only they may mark it ready.\n"
            f"Ask with `crux need --item {change.item}`.",
            "forbidden",
        )
    if op.ready is False and (change.ready or caller.kind == "human"):
        await tx.run(SET_HOLDER, item=change.item, owner=caller.kind == "human")
    await changes.edit(
        tx,
        change,
        ready=change.ready if op.ready is None else op.ready,
        role=op.role or change.role,
        tasks=_tasks(*change.tasks, *(Task(text=text) for text in op.tasks)),
        gates=load_gates(change.project) if op.reload_gates else change.gates,
    )
    if op.tasks or op.reload_gates or op.ready not in (None, change.ready):
        await changes.advance(tx, change.item)
    return await replies.current(tx, change.item)


async def check(tx: Tx, caller: Caller, op: CheckTasks) -> ChangeReply:
    change = await changes.find(tx, op.slug, caller)
    await threads.load(tx, change.item, caller)
    if unknown := [n for n in op.numbers if not 1 <= n <= len(change.tasks)]:
        raise Refusal(
            f"{op.slug} has no task {unknown[0]}. See `cruxd change show {op.slug}`.", "not_found"
        )
    tasks = tuple(
        Task(text=task.text, done=op.done) if number in op.numbers else task
        for number, task in enumerate(change.tasks, 1)
    )
    if tasks != change.tasks:
        await changes.edit(tx, change, tasks=tasks)
        await changes.advance(tx, change.item)
        await changes.touch(tx, change.item)
    if change.claim and change.claim.agent == caller.name:
        await tx.run(CLAIM_HEARTBEAT, item=change.item, turns=0)
    return await replies.current(tx, change.item)


async def claim(tx: Tx, caller: Caller, op: ClaimChange) -> ChangeReply:
    change, name = await changes.find(tx, op.slug, caller), caller.name
    if caller.kind == "lead" or not (
        roster.is_crew_name(name) and re.fullmatch(r"\w[\w.-]*", name)
    ):
        raise Refusal(
            f"{name} cannot hold a claim. Pass an agent's name as --actor, or use "
            f"`cruxd swarm assign AGENT {op.slug}`.",
            "invalid",
        )
    if change.claim and change.claim.agent != name:
        raise Refusal(f"{change.claim.agent} holds {op.slug}. `cruxd board` shows what is free.")
    if not change.claim:
        newcomer = Member(name=name, project=change.project, native=False)
        member = (await roster.members(tx)).get(name, newcomer)
        if not change.ready or change.role not in (None, member.role):
            why = f"is for the role {change.role}" if change.ready else "is not ready"
            raise Refusal(f"{op.slug} {why}. `cruxd board` shows what is free.")
        await claims.take(tx, change, member, name)
    await tx.run(CLAIM_HEARTBEAT, item=change.item, turns=0)
    return await replies.current(tx, change.item)


async def release(tx: Tx, caller: Caller, op: ReleaseChange) -> ChangeReply:
    change, actor = await changes.find(tx, op.slug, caller), caller.name
    own = change.claim and change.claim.agent == actor
    if not own:
        await roster.require_authority(tx, caller, change.project)
    why = "it gave the change up" if own else f"{actor} took it back"
    await claims.release(tx, change, actor, why, sparing=caller.run)
    return await replies.current(tx, change.item)


def _require_gate(change: Change, gate: GateName) -> None:
    if not gates.setting(change, gate):
        raise Refusal(
            f"{change.slug} has no {gate} gate. Put it in the gate file, then run "
            f"`cruxd change edit {change.slug} --reload-gates`."
        )
    changes.require(change, gate, f"taken to its {gate} gate")


async def review(tx: Tx, caller: Caller, op: ReviewChange) -> ChangeReply:
    change = await changes.find(tx, op.slug, caller)
    await roster.require_authority(tx, caller, change.project)
    (await threads.load(tx, change.item)).refuse_if_held(caller)
    if change.run:
        raise Refusal(
            f"{op.slug} has an open run. `cruxd wait {change.item}` follows it.", "run_open"
        )
    change = await turns.up_to_date(tx, change.item)
    _require_gate(change, "review")
    if not change.has_work:
        raise Refusal(f"{op.slug} has nothing committed to review.")
    await reviews.start(tx, change.item, unattended=caller.kind != "human")
    return await replies.current(tx, change.item)


async def gather(tx: Tx, caller: Caller, op: Gather) -> ChangeReply | Pending[Never]:
    change = await changes.find(tx, op.slug, caller)
    if caller.role not in LEADS:
        await threads.load(tx, change.item, caller)
    answer = await evidence.look_now(tx, change, op.errand)
    return answer if isinstance(answer, Pending) else await replies.current(tx, change.item)


async def run_gate(tx: Tx, caller: Caller, op: RunGate) -> GateResult | Pending[GateResult]:
    change = await changes.find(tx, op.slug, caller)
    if not await errands.exists(tx, op.errand):
        (await threads.load(tx, change.item)).refuse_if_held(caller)
        change = await turns.up_to_date(tx, change.item)
        _require_gate(change, op.gate)
    by_lead = roster.is_lead_not_user(caller, f"run the {op.gate} gate")
    about: GateResult = {"slug": op.slug, "gate": op.gate, "errand": op.errand, "passed": None}
    if op.gate == "tests":
        return await _run_tests(tx, change, about)
    asked = evidence.trial(change, op.gate, awaited=True, by_lead=by_lead)
    assert change.host
    answer = await errands.ask(tx, op.errand, change.host, asked)
    if isinstance(answer, Pending):
        return Pending(about, answer.recheck)
    commit = asked.commit or asked.head
    return {**about, "passed": not answer.failure, "detail": answer.failure, "commit": commit}


async def _run_tests(tx: Tx, change: Change, about: GateResult) -> GateResult | Pending[GateResult]:
    if not (change.head and change.branch):
        raise Refusal(f"{wording.name(change)} has no commit yet.")
    if not await errands.exists(tx, about["errand"]):
        record = await records.load(tx, change.item)
        await flow.begin(tx, record, required=True, awaited=about["errand"])
    answer = await errands.collect(tx, about["errand"], CheckBranch)
    if isinstance(answer, Pending):
        return Pending(about, answer.recheck)
    passed, head = answer.tests == "passed", answer.sight.head or change.head
    return {**about, "passed": passed, "detail": answer.output or None, "commit": head}


async def complete(tx: Tx, caller: Caller, op: Complete) -> ThreadClosed | Pending[Never]:
    change, actor = await changes.find(tx, op.slug, caller, closed_too=True), caller.name
    change = await turns.up_to_date(tx, change.item)
    thread = await threads.load(tx, change.item, caller)
    if thread.state != "done":
        thread.refuse_if_held(caller)
        answer = await evidence.look_now(tx, change, op.errand)
        if isinstance(answer, Pending):
            return answer
        changes.require(change, None, "completed")
        notice = f"{wording.name(change)} is complete: it has passed every gate."
        await close(tx, thread, actor, note=op.note or notice, status=op.status, drop=False)
        # A lead's inbox leaves out its own events, so it would not hear of this closing.
        if caller.kind == "lead":
            await members.message(tx, change.project, actor, COORDINATOR, notice)
    return {**thread.summary(), "slug": op.slug, "run": thread.run}


HANDLERS: list[Handler] = [
    add,
    show,
    edit,
    check,
    claim,
    release,
    review,
    gather,
    run_gate,
    complete,
]
