"""Gathers the planner's facts on this host, and carries out its steps."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from cruxd.config import Config
from cruxd.contract.lead_brief import name_of
from cruxd.host.leads import briefs, exec_leads, planner, tails
from cruxd.host.leads.exec_leads import ExecLead
from cruxd.host.leads.planner import Facts, Ours, Step, Tail
from cruxd.host.setup import projects
from cruxd.protocol.leads.routes import START_LEAD, STOP_LEAD
from cruxd.protocol.threads.routes import PROJECTS
from cruxd.protocol.wire import Route
from cruxd.system import identity
from cruxd.system.errors import Refusal
from cruxd.system.files import locked

_DOWN = {
    "down": "Its last three turns failed. `cruxd doctor` may say why.",
    "unreachable": "Its host, {host_name}, has no daemon running.",
}


R = TypeVar("R")


class Ask(Protocol):
    """Carries out one operation on the server, and returns its reply."""

    def __call__(self, route: Route[R], /, **fields: object) -> R: ...


@contextmanager
def surveyed(state: Path, config: Config, ask: Ask) -> Iterator["Swarm"]:
    """Holds the swarm lock, so that no other command acts on the same facts meanwhile."""
    with locked(state / "swarm.lock", patience=300):
        yield Swarm(state, config, ask)


class Swarm:
    def __init__(self, state: Path, config: Config, ask: Ask) -> None:
        self._state, self._config, self._ask = state, config, ask
        self._host = identity.folder_id(state)
        self._rows = {row["slug"]: row for row in ask(PROJECTS)}
        self._repos = projects.known(state, config.repos())
        self._tails = tails.running(state)
        # A name that was mistyped once must not be refused by every `swarm up` from then on.
        in_use = [
            slug
            for slug, row in self._rows.items()
            if row["open"] or row["hosts"] or row["tails"] or row["native"]
        ]
        self.slugs = sorted(
            {*in_use, *self._repos, *config.projects, *exec_leads.records(state).read()}
        )

    def up(self, slug: str, *, dry_run: bool) -> Step:
        return self._attempt(slug, "start-failed", lambda: self._up(slug, dry_run))

    def down(self, slug: str, *, named: bool, dry_run: bool) -> Step:
        return self._attempt(slug, "stop-failed", lambda: self._down(slug, named, dry_run))

    def status(self, slug: str) -> Step:
        return self._attempt(slug, "probe-failed", lambda: planner.up(self._facts(slug)))

    def _attempt(self, slug: str, failure: str, step: Callable[[], Step]) -> Step:
        """One project's trouble must not keep the others from their leads."""
        try:
            return step()
        except (Refusal, OSError) as error:
            return Step(slug, "refuse", failure, " ".join(str(error).split("\n")).strip())

    def _up(self, slug: str, dry_run: bool) -> Step:
        step = planner.up(self._facts(slug))
        if step.action != "start":
            return step
        backend, lead = self._config.swarm.backend, self._exec_lead(slug)
        command = lead.check() if backend == "exec" else None
        if dry_run:
            return step._replace(detail=command or step.detail)
        text = briefs.refresh(
            self._state, self._config, slug, self._repos[slug], native=not command
        )
        reply = self._ask(START_LEAD, project=slug, host=self._host, backend=backend)
        if command:
            lead.start(command, reply["token"])
        else:
            lead.forget()
        unfit = " It does not tell the lead to tail." * bool(command and "crux tail" not in text)
        return step._replace(detail=f"Its brief is {briefs.path_of(self._state, slug)}.{unfit}")

    def _down(self, slug: str, named: bool, dry_run: bool) -> Step:
        facts = self._facts(slug)
        step = planner.down(facts, named=named)
        if dry_run or step.action == "refuse" or not facts.ours:
            return step
        lead = self._exec_lead(slug)
        if lead.record and step.action == "stop":
            lead.stop(lambda: self._is_gone(slug, lead))
        reply = self._ask(STOP_LEAD, project=slug, host=self._host, wait=15)
        lead.forget()
        if reply["run"]:
            raise Refusal(
                f"It will not be woken again, but its turn {reply['run']} has yet to stop."
            )
        return step._replace(detail="Its workers go on.") if step.action == "stop" else step

    def _is_gone(self, slug: str, lead: ExecLead) -> bool:
        self._tails = tails.running(self._state)
        lingering = not all(tail.foreign for tail in self._local_tails(slug, lead))
        return not (lingering or lead.look(has_tailed=True)[0])

    def _exec_lead(self, slug: str) -> ExecLead:
        return ExecLead(self._state, self._config, slug, self._repos.get(slug))

    def _facts(self, slug: str) -> Facts:
        if slug not in self.slugs:
            return Facts(slug, known=False)
        row = self._rows.get(slug)
        tailers = row["tails"] if row else []
        lead, repo = self._exec_lead(slug), self._repos.get(slug)
        found = self._local_tails(slug, lead) + [
            Tail(f"{tail['actor']} on another host", foreign=True)
            for tail in tailers
            if tail["present"] and tail["host"] != self._host
        ]
        has_tailed = any(t["actor"] == name_of(slug) for t in tailers)
        alive, folder = lead.look(has_tailed=has_tailed)
        ours = down = None
        if lead.record:
            ours = Ours(alive, time.time() - lead.record.at, has_tailed, lead.stoppable)
        if row and (native := row["native"]):
            here = native["host"] == self._host
            down = _DOWN.get(row["lead"], "").format_map(native) or None
            ours = Ours(alive=True) if here else ours
            if not down:
                where = "" if here else f" on {native['host_name'] or 'another host'}"
                found.append(Tail(f"a native lead{where}, {row['lead']}", foreign=not here))
        return Facts(
            slug,
            leadless=self._config.project(slug).leadless,
            repo=os.path.realpath(repo) if repo and repo.is_dir() else None,
            backend_folder=folder,
            tails=tuple(found),
            ours=ours,
            down=down,
        )

    def _local_tails(self, slug: str, lead: ExecLead) -> list[Tail]:
        crew = self._rows[slug]["crew"] if slug in self._rows else []
        orphan = " (left behind by our lead, which has ended)" * lead.has_ended
        notes = {True: orphan, False: " (not our lead's)", None: ""}
        return [
            Tail(f"pid {tail.pid}{notes[owned]}", foreign=owned is False)
            for tail in self._tails
            if tail.project == slug and tail.actor not in crew
            for owned in [lead.owns(tail.variables)]
        ]
