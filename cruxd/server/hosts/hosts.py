"""The server's picture of a host: what it offers, its start gate, and when it was heard."""

from dataclasses import dataclass
from datetime import datetime

from cruxd.protocol.hosts.polling import Offer
from cruxd.protocol.hosts.routes import ListedWindow
from cruxd.server.hosts import start_gate
from cruxd.server.hosts.queries import ALL_HOSTS, GET_HOST, SAVE_HOST, HostRow
from cruxd.server.runs.queries import UNATTENDED_SPEND
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal

UNREACHABLE_AFTER = 90


@dataclass
class Host:
    id: str
    name: str
    turn: int
    silent_for: float
    gate: start_gate.StartGate
    offer: Offer | None  # None until its daemon has asked for work

    @classmethod
    def of(cls, row: HostRow, now: float) -> "Host":
        state = start_gate.at(row.gate, now)
        return cls(row.id, row.name, row.turn, now - row.seen_at, state, row.offer)

    @property
    def unreachable(self) -> bool:
        return self.silent_for > UNREACHABLE_AFTER

    @property
    def windows(self) -> list[ListedWindow]:
        return [
            {
                "host": self.name,
                "cli": cli,
                "name": w.name,
                "used": w.used,
                "resets_at": w.resets_at,
            }
            for cli, gate in self.gate.clis.items()
            for w in gate.windows
        ]


async def load(tx: Tx, host: str) -> Host | None:
    row = await tx.first(GET_HOST, id=host)
    return Host.of(row, tx.now) if row else None


async def require_reachable(tx: Tx, id: str) -> Host:
    host = await load(tx, id)
    if not host or host.unreachable:
        raise Refusal(
            f"The host {host.name if host else id} is unreachable. Start `cruxd daemon` there.",
            "host_unreachable",
        )
    return host


async def everyone(tx: Tx) -> dict[str, Host]:
    return {row.id: Host.of(row, tx.now) for row in await tx.all(ALL_HOSTS)}


async def any_with(tx: Tx, project: str) -> Host | None:
    """A reachable host that has the project."""
    fleet = (await everyone(tx)).values()
    able = (host for host in fleet if host.offer and project in host.offer.projects)
    return next((host for host in able if not host.unreachable), None)


async def save(tx: Tx, host: Host) -> None:
    await tx.run(SAVE_HOST, id=host.id, turn=host.turn, gate=host.gate.model_dump_json())


def midnight(now: float) -> float:
    return (
        datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    )


async def over_cap(tx: Tx, offer: Offer) -> bool:
    """Whether runs that no human asked for have spent the day's allowance."""
    if not (cap := offer.limits.unattended_usd_per_day):
        return False
    return await tx.one(UNATTENDED_SPEND, since=midnight(tx.now)) >= cap
