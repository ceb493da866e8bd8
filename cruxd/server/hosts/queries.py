"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.protocol.hosts.polling import Offer
from cruxd.server.hosts.start_gate import StartGate
from cruxd.server.store import SqlFile


@dataclass
class HostRow:
    id: str
    name: str
    turn: int
    seen_at: float
    gate: StartGate
    offer: Offer | None


@dataclass
class Load:
    """How many runs a host holds, and how many of those take a worker's slot."""

    host: str
    runs: int = 0
    workers: int = 0


@dataclass
class SentErrand:
    """An errand. Its `details` and `reply` stay JSON text here, as `task` decides their types."""

    id: str
    host: str
    task: str
    details: str
    reply: str | None


_SQL = SqlFile.beside(__file__)

GET_HOST = _SQL.query("get_host", HostRow)
ALL_HOSTS = _SQL.query("all_hosts", HostRow)
HOST_SEEN = _SQL.query("host_seen", HostRow)
SAVE_HOST = _SQL.statement("save_host")
FORGET_HOST = _SQL.statement("forget_host")
WITHDRAW_OFFERS = _SQL.statement("withdraw_offers")
ADD_OFFER = _SQL.statement("add_offer")
LOAD_BY_HOST = _SQL.query("load_by_host", Load)
GET_ERRAND = _SQL.query("get_errand", SentErrand)
ADD_ERRAND = _SQL.statement("add_errand")
ERRANDS_OF_HOST = _SQL.query("errands_of_host", SentErrand)
ANSWER_ERRAND = _SQL.query("answer_errand", SentErrand)
FORGET_ERRAND = _SQL.statement("forget_errand")
FORGET_EXPIRED_ERRANDS = _SQL.statement("forget_expired_errands")
RENEW_ERRAND = _SQL.statement("renew_errand")
