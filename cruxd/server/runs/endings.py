"""Ends a run on the server: one transaction for its note, its notification and all that follows."""

from cruxd.contract.outcome import Cancel, Outcome
from cruxd.protocol.runs import notes
from cruxd.server.checks import records
from cruxd.server.hosts import hosts, incidents
from cruxd.server.leads import members
from cruxd.server.messages import inbox, sending
from cruxd.server.reactions import reactions
from cruxd.server.runs import dependants, expiry, recovery
from cruxd.server.runs.queries import ASK_TO_STOP, END_RUN, GET_RUN, LET_GO_OF_RUN, STRANDED_RUNS
from cruxd.server.runs.rows import Placement, Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.server.threads.topics import QUIET
from cruxd.system.text import one_line


async def stop(tx: Tx, run: Run, cancel: Cancel, *, abandon: bool = False) -> None:
    """A queued or abandoned run ends here. Any other is left to its host, which knows the truth."""
    await tx.run(ASK_TO_STOP, id=run.id, cancel=cancel.model_dump_json())
    if run.item:  # Whoever stops a run does not want its thread to go on by itself.
        await inbox.hush(tx, run.item)
    tx.ring(f"host:{run.host}")
    if run.state == "queued" or abandon:
        await end_cancelled(tx, run, cancel)


async def end_cancelled(tx: Tx, run: Run, cancel: Cancel) -> None:
    """Ends a cancelled run that no host will give an outcome for."""
    outcome = Outcome(run=run.id, ending="cancelled", cancel=cancel, session_id=run.session_id)
    await end(tx, run, outcome, abandoned=run.held)


async def end(tx: Tx, run: Run, outcome: Outcome, *, abandoned: bool = False) -> None:
    thread = await threads.load(tx, run.item) if run.item else None
    host = await hosts.load(tx, run.host) if run.host else None
    cancel, expired = outcome.cancel or run.cancel, expiry.explains(run, outcome)
    outcome = outcome.model_copy(
        update={
            "run": run.id,
            "item": run.item,
            "cli": run.cli or outcome.cli,
            "cancel": cancel,
            "blocked": bool(thread and thread.open_needs),
            "closed": bool(thread and thread.closed),
            "push": outcome.ending == "died" and run.kind == "worker" and not expired,
            "host": host and host.name,
        }
    )
    if thread and host:
        outcome = await recovery.foretell(tx, thread, run, outcome, host)
    await tx.run(
        END_RUN,
        id=run.id,
        held=abandoned,
        ending=outcome.ending,
        session_id=outcome.session_id,
        **costs(outcome),
        total_cost_usd=outcome.total_cost_usd,
        outcome=outcome.model_dump_json(exclude={"report"}, exclude_defaults=True),
        report=outcome.report,
    )
    for topic in (f"ended:{run.item}", f"host:{run.host}", "events"):
        tx.ring(topic)

    in_incident = host is not None and await incidents.take_ending(tx, host, run, outcome, thread)
    if run.kind in ("lead", "crew"):
        await members.turn_ended(tx, run, outcome, in_incident=in_incident)
    if not thread:
        return
    await _tell_thread(tx, thread, run, outcome)
    if outcome.push and not in_incident:
        await threads.alert(tx, thread, notes.headline(outcome))

    if thread.branch:
        await records.expect(tx, thread.id)
        thread.checking = True
    await inbox.run_ended(tx, thread, run, outcome)
    if expired:
        await expiry.start_afresh(tx, thread, run, outcome)
    if host:
        await recovery.resume(tx, thread, run, outcome, host)
    await sending.wake_up(tx, thread)
    await inbox.show_unheard(tx, thread)
    await dependants.release(tx, thread)
    await threads.save(tx, thread)
    await strand_dependants(tx, thread)
    await reactions.record_ending(tx, run)


def costs(outcome: Outcome | None) -> dict[str, object]:
    """The columns of a run that say what it cost."""
    if not outcome:
        return {"cost_usd": None, "estimated": False, "assumed_usd": None}
    return outcome.model_dump(include={"cost_usd", "estimated", "assumed_usd"})


async def strand_dependants(tx: Tx, thread: Thread) -> None:
    """Ends the runs that are left waiting for a closed thread, and asks the owner about each."""
    for run in await tx.all(STRANDED_RUNS) if thread.dependants else ():
        if (await tx.one(GET_RUN, id=run.id)).state == "ended":
            continue  # The ending of an earlier one has seen to it.
        why = f"#{run.after_item} is closed, so it will not report"
        await end_cancelled(tx, run, Cancel(actor="supervisor", note=why))
        assert run.item and run.after_item
        stranded = await threads.load(tx, run.item)
        await dependants.withdraw_question(tx, stranded, run.after_item)
        question = f"This was to start after another thread, but {why}. Answer to start it anyway."
        await threads.raise_need(tx, stranded, "decide", question, "supervisor", run.id)
        await threads.save(tx, stranded)


async def _tell_thread(tx: Tx, thread: Thread, run: Run, outcome: Outcome) -> None:
    actor = run.actor if outcome.ending == "reported" else "supervisor"
    if outcome.ending == "cancelled" and outcome.cancel:
        actor = outcome.cancel.actor  # so that a lead is not woken by its own cancel
    topic, note = "activities", notes.note(outcome)
    if run.kind in ("crew", "review"):
        # These go on by themselves. So the note advises no `spawn`, and wakes no lead.
        topic, note = QUIET, notes.note(outcome.model_copy(update={"item": None}))
    await threads.post(tx, thread, outcome.ending, actor, note, topic=topic, run=run.id)
    thread.run = None
    thread.move("rest")
    if not thread.closed:
        waiting = "; waiting on an answer" if thread.open_needs else ""
        thread.status = one_line(notes.headline(outcome), 170) + waiting
    if outcome.worktree:
        keep_worktree(thread, run, outcome.workdir, outcome.branch, outcome.base or thread.base)


def keep_worktree(
    thread: Thread, run: Run | Placement, workdir: str | None, branch: str | None, base: str | None
) -> None:
    if branch and run.project == thread.project:
        thread.host, thread.workdir, thread.branch, thread.base = run.host, workdir, branch, base


async def add_late_note(tx: Tx, run: Run, outcome: Outcome) -> None:
    """The host of an abandoned run came back. The ending stands, and the words are not lost."""
    await tx.run(LET_GO_OF_RUN, id=run.id, **costs(outcome))
    tx.ring(f"host:{run.host}")
    if outcome.report and run.item:
        text = f"**A late report, from a run that was abandoned.**\n\n{notes.note(outcome)}"
        thread = await threads.load(tx, run.item)
        await threads.post(tx, thread, "note", run.actor, text, run=run.id)
