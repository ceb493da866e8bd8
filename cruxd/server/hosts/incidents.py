"""Tells a host's start gate how a run ended, and alerts the owner once if that closes it."""

from cruxd.contract.outcome import Outcome
from cruxd.protocol.hosts.limits import Limits
from cruxd.server.hosts import cli_gate, hosts, start_gate
from cruxd.server.runs import routing
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread


async def take_ending(
    tx: Tx, host: hosts.Host, run: Run, outcome: Outcome, thread: Thread | None
) -> bool:
    """Whether the ending is part of an incident, whose one notification stands in for its own."""
    if not (offer := host.offer):
        return False
    if run.item and run.kind != "review" and not run.foreground:
        held = await _tell_project_gate(tx, host, offer.limits, run.project, outcome, thread)
        if outcome.project_trouble:
            return held
    cli, before = outcome.cli, host.gate.of(outcome.cli)
    gate = cli_gate.measured(before, outcome.windows, tx.now)
    if not run.foreground:
        gate = cli_gate.ended(gate, offer.limits, outcome, tx.now)
    if gate != before:
        host.gate = host.gate.with_cli(cli, gate)
        await hosts.save(tx, host)
    if gate.incident and not before.incident:
        other = start_gate.choose(host.gate, routing.candidates(run, offer), offer.limits, tx.now)
        line = cli_gate.announcement(gate, cli, other if isinstance(other, str) else None, tx.now)
        await threads.alert(tx, thread or "cruxd", f"On {host.name}: {line}")
    return bool(gate.incident) and not run.foreground and cli_gate.counts_against(outcome)


async def _tell_project_gate(
    tx: Tx, host: hosts.Host, limits: Limits, project: str, outcome: Outcome, thread: Thread | None
) -> bool:
    """Whether the project is held."""
    before = host.gate
    host.gate = start_gate.project_ended(before, project, limits, outcome, tx.now)
    if outcome.project_trouble:  # The run has told nothing about its CLI.
        host.gate = start_gate.withdrawn(host.gate, outcome.run)
    if host.gate != before:
        await hosts.save(tx, host)
    own, earlier = host.gate.projects.get(project), before.projects.get(project)
    if own and own.incident and not (earlier and earlier.incident):
        line = cli_gate.announcement(own, project, None, tx.now)
        await threads.alert(tx, thread or "cruxd", f"On {host.name}: {line}")
    return bool(own and own.incident)
