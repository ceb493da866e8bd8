"""Asks whether the agent answers at all, before a closed gate risks a queued task on finding out.

A run that died is not started again, so without this a login that is lost for a night would
cost one task at every trial.
"""

from cruxd.protocol.runs.operations import Options
from cruxd.server.hosts import cli_gate
from cruxd.server.hosts.hosts import Host
from cruxd.server.runs import queue
from cruxd.server.runs.queries import GET_RUN
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx

_BRIEF = "This only checks that you can be reached. Use no tool, and reply with the word OK."


async def ahead_of(tx: Tx, host: Host, run: Run, cli: str) -> Run:
    """The run to start now: this one, or a probe with its project's command and environment."""
    gate = host.gate.of(cli)
    if not cli_gate.wants_probe(gate):
        return run
    last = await tx.one(GET_RUN, id=gate.probe) if gate.probe else None
    if last and last.state == "queued":  # it was handed out, and never received
        return last
    probe = await queue.enqueue(
        tx,
        run.project,
        _BRIEF,
        Options(cli=cli, timeout=cli_gate.QUICK),
        kind="review",  # which may only read
        actor="probe",
        unattended=True,
        host=host.id,
    )
    host.gate = host.gate.with_cli(cli, gate.changed(probe=probe.id))
    return probe
