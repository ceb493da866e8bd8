"""`allow`: grants what a worker was denied, and has it go on."""

from cruxd.contract import allowances
from cruxd.protocol.runs.notes import LISTED
from cruxd.protocol.sandbox.operations import Allow, AllowAlways, Allowance
from cruxd.protocol.sandbox.routes import Allowed
from cruxd.server.hosts import errands
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.runs.rows import Run
from cruxd.server.sandbox.queries import LAST_ENDED_EDITOR, SET_ALLOWANCE, allowance_of
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.hearing import hear
from cruxd.system.errors import Refusal


async def allow(tx: Tx, caller: Caller, op: Allow) -> Allowed | Pending[Allowed]:
    if caller.kind != "human":
        raise Refusal("Only a human may allow hosts and tools. Ask with `crux need`.", "forbidden")
    thread = await threads.load(tx, op.item, caller)
    thread.refuse_if_closed()
    last = await tx.first(LAST_ENDED_EDITOR, item=op.item)
    if op.run and op.run != (last and last.id):
        raise Refusal(f"#{op.item} has had another run since, so nothing was allowed. Look again.")
    granted = _asked_for(op, last)
    if op.always:
        if not (host := last and last.host):
            raise Refusal(f"#{op.item} has not run yet. Set projects.{thread.project}.hosts.")
        details = AllowAlways(project=thread.project, allowance=granted)
        if isinstance(answer := await errands.ask(tx, op.errand, host, details), Pending):
            return answer
    else:
        before = await allowance_of(tx, op.item)
        both = Allowance(
            hosts=tuple(dict.fromkeys(before.hosts + granted.hosts))[-1000:],
            tools=tuple(dict.fromkeys(before.tools + granted.tools))[-1000:],
        )
        await tx.run(SET_ALLOWANCE, item=op.item, allowance=both.model_dump_json())

    await hear(tx, thread, caller)
    await sending.interrupt(
        tx, thread, caller.name
    )  # A sandbox keeps the rules with which it started.
    names = ", ".join(f"`{name}`" for name in granted.hosts + granted.tools)
    scope = "this project" if op.always else "this thread"
    text = f"Now allowed for {scope}: {names}. Try again what was blocked, and go on."
    await sending.send(tx, thread, Sender.of(caller), text)
    await threads.save(tx, thread)
    return Allowed(
        item=op.item,
        project=thread.project,
        hosts=list(granted.hosts),
        tools=list(granted.tools),
        always=op.always,
        run=thread.run,
    )


def _asked_for(op: Allow, last: Run | None) -> Allowance:
    if op.hosts or op.tools:
        return Allowance(hosts=op.hosts, tools=op.tools)
    if outcome := last and last.outcome:
        hosts = allowances.hosts_for(outcome.blocked_hosts[:LISTED])
        if (tools := allowances.tools_for(outcome.denied[:LISTED])) or hosts:
            return Allowance(hosts=hosts, tools=tools)
    raise Refusal(
        f"The last worker on #{op.item} was denied nothing that can be allowed as it stands.\n"
        "Name what to allow, with --host or --tool."
    )


HANDLERS: list[Handler] = [allow]
