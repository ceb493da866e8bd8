"""Says why queued runs wait, in time that does not grow with the runs that are running."""

from collections import Counter
from datetime import datetime

from cruxd.server.hosts import start_gate
from cruxd.server.hosts.cli_gate import Hold
from cruxd.server.hosts.hosts import Host
from cruxd.server.runs import routing
from cruxd.server.runs.rows import OpenRun
from cruxd.system.text import span


class WaitReasons:
    def __init__(
        self, fleet: dict[str, Host], running: list[OpenRun], capped: set[str], now: float
    ) -> None:
        workers = [run for run in running if run.kind != "lead"]
        self._load = Counter(run.host for run in workers)
        self._users = {(run.host, run.checkout): run.item for run in workers}
        self._fleet, self._capped, self._now = fleet, capped, now
        self._likeliest: dict[str, Host] = {}  # for each project
        for host in sorted(fleet.values(), key=lambda host: (host.unreachable, host.gate.closed)):
            for project in host.offer.projects if host.offer else ():
                self._likeliest.setdefault(project, host)

    def of(self, run: OpenRun) -> str:
        """What holds a queued run, on the first host that could take it."""
        if run.taken_by:
            return f"{run.taken_by} has taken the thread over"
        if run.after_item:
            return (
                f"after #{run.after_item}, which must report, pass its checks and have no open need"
            )
        if run.not_before and run.not_before > self._now:
            wait = span(run.not_before - self._now)
            if run.unattended:
                return f"it resumes in {wait}"
            return f"held until {datetime.fromtimestamp(run.not_before):%a %H:%M}, in {wait}"
        pinned, project = run.pinned, run.project
        host = self._fleet.get(pinned) if pinned else self._likeliest.get(project)
        if pinned and not host:
            return f"it must run on the host {pinned}, which has been forgotten"
        if not host or not (offer := host.offer):
            return f"no host has the project {project}; run `cruxd init` in its folder"
        if host.unreachable:
            return f"the host {host.name} is unreachable"
        if offer.trouble:
            return offer.trouble
        if hold := start_gate.hold(host.gate, offer.limits, self._now):
            return hold.why
        if isinstance(choice := routing.choose(run, host, offer, self._now), Hold):
            return choice.why
        if run.unattended and host.id in self._capped:
            return "limits.unattended_usd_per_day is spent until tomorrow"
        if run.kind != "lead" and 0 < offer.limits.max_workers <= self._load[host.id]:
            return f"all {offer.limits.max_workers} worker slots are in use"
        shares = routing.needs_checkout(run, offer)
        checkout = shares and (run.checkout or offer.projects.get(project))
        if checkout and (host.id, checkout) in self._users:
            return f"#{self._users[host.id, checkout]} is working in the same checkout"
        return "about to start"
