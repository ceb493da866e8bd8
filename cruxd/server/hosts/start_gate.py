"""A host's start gate, as pure functions: may a run start now, and with which agent CLI?

The owner's pause and the pace of starts hold the whole host. Each CLI also has a gate of its own,
in `cli_gate`, so that one's usage limit or lost login holds no other. Each project has one
too, of the same kind, which only its own trouble closes: a broken `setup`, or a repo that has gone.
"""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from cruxd.contract.outcome import Outcome
from cruxd.protocol.hosts.limits import Limits
from cruxd.server.hosts import cli_gate
from cruxd.server.hosts.cli_gate import CliGate, Hold

SPACING = "limits.start_spacing"  # the reason of a hold that lasts only a moment


class StartGate(BaseModel):
    model_config = ConfigDict(defer_build=True)

    paused: bool = False
    drained: bool = False  # This is apart from `paused`, so that `unpause` does not lift it.
    starts: tuple[float, ...] = ()  # The start times of the last hour, or else the latest one.
    capped_on: float = 0  # the last day on which the owner was told of the spending cap
    clis: dict[str, CliGate] = Field(default_factory=dict)
    projects: dict[str, CliGate] = Field(default_factory=dict)  # only those that have had trouble

    def changed(self, **fields: object) -> "StartGate":
        return self.model_copy(update=fields)

    def of(self, cli: str) -> CliGate:
        return self.clis.get(cli) or CliGate()

    def with_cli(self, cli: str, gate: CliGate) -> "StartGate":
        return self if gate == self.of(cli) else self.changed(clis=self.clis | {cli: gate})

    @property
    def closed(self) -> bool:
        """Whether the owner or an incident has closed any part of it."""
        parts = (*self.clis.values(), *self.projects.values())
        return self.paused or self.drained or any(gate.incident for gate in parts)


def at(gate: StartGate, now: float) -> StartGate:
    """The gate as time has left it. Starts in the future mean that the clock was set back."""
    past = [t for t in gate.starts if t <= now]
    return gate.changed(
        starts=tuple([t for t in past if now - t < 3600] or past[-1:]),
        clis={cli: cli_gate.at(own, now) for cli, own in gate.clis.items()},
        projects={slug: cli_gate.at(own, now) for slug, own in gate.projects.items()},
    )


def hold(gate: StartGate, limits: Limits, now: float) -> Hold | None:
    """What holds every start on the host, whatever its CLI."""
    if gate.drained:
        return Hold("its host is drained; `cruxd hosts undrain` lifts that", releasable=False)
    if gate.paused:
        return Hold("paused; `cruxd unpause` lifts it")
    if 0 < limits.starts_per_hour <= len(gate.starts):
        wait = gate.starts[-limits.starts_per_hour] + 3600 - now
        if wait > 0:
            return Hold("limits.starts_per_hour", wait, "next start", releasable=False)
    if gate.starts and (wait := gate.starts[-1] + limits.start_spacing - now) > 0:
        return Hold(SPACING, wait, releasable=False)
    return None


def choose(gate: StartGate, clis: Sequence[str], limits: Limits, now: float) -> str | Hold:
    """The first of these CLIs that is open. If none is, the hold that will end soonest."""
    holds = []
    for cli in clis:
        if not (held := cli_gate.hold(gate.of(cli), cli, limits, now)):
            return cli
        holds.append(held)
    return min(holds, key=lambda held: held.seconds or 0)


def released(gate: StartGate, limits: Limits | None) -> StartGate:
    clis = {cli: cli_gate.released(own, limits) for cli, own in gate.clis.items()}
    return gate.changed(paused=False, clis=clis, projects={})


def started(gate: StartGate, limits: Limits, run: str, cli: str, now: float) -> StartGate:
    starts = (*gate.starts, now)[-max(limits.starts_per_hour, 1) :]
    return gate.changed(starts=starts).with_cli(cli, cli_gate.started(gate.of(cli), run, now))


def withdrawn(gate: StartGate, run: str) -> StartGate:
    return gate.changed(
        clis={cli: cli_gate.withdrawn(own, run) for cli, own in gate.clis.items()},
        projects={slug: cli_gate.withdrawn(own, run) for slug, own in gate.projects.items()},
    )


def project_hold(gate: StartGate, project: str, limits: Limits, now: float) -> Hold | None:
    own = gate.projects.get(project)
    return cli_gate.hold(own, project, limits, now) if own else None


def tried(gate: StartGate, project: str, run: str, now: float) -> StartGate:
    """The gate once a run of the project has started, which is on trial if the project is held."""
    if not (own := gate.projects.get(project)):
        return gate
    return gate.changed(projects=gate.projects | {project: cli_gate.started(own, run, now)})


def project_ended(
    gate: StartGate, project: str, limits: Limits, outcome: Outcome, now: float
) -> StartGate:
    """Any worker that got as far as its agent shows that its project is in order."""
    own = gate.projects.get(project) or CliGate()
    if outcome.project_trouble:  # However long its `setup` took to fail, it counts.
        own = cli_gate.ended(own, limits, outcome.model_copy(update={"seconds": 0}), now)
    elif outcome.ending == "cancelled" or (own.incident and own.trial != outcome.run):
        own = cli_gate.withdrawn(own, outcome.run)
    else:
        own = CliGate()
    others = {slug: other for slug, other in gate.projects.items() if slug != project}
    return gate.changed(projects=others | ({project: own} if own != CliGate() else {}))
