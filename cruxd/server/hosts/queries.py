"""The queries in queries.sql, and the values that their rows become."""

from cruxd.server.store import Row, SqlFile

_SQL = SqlFile.beside(__file__)

GET_HOST = _SQL.query("get_host", Row)
ALL_HOSTS = _SQL.query("all_hosts", Row)
HOST_SEEN = _SQL.query("host_seen", Row)
SAVE_HOST = _SQL.statement("save_host")
FORGET_HOST = _SQL.statement("forget_host")
WITHDRAW_OFFERS = _SQL.statement("withdraw_offers")
ADD_OFFER = _SQL.statement("add_offer")
LOAD_BY_HOST = _SQL.query("load_by_host", Row)
GET_ERRAND = _SQL.query("get_errand", Row)
ADD_ERRAND = _SQL.statement("add_errand")
ERRANDS_OF_HOST = _SQL.query("errands_of_host", Row)
ANSWER_ERRAND = _SQL.statement("answer_errand")
FORGET_ERRAND = _SQL.statement("forget_errand")
FORGET_EXPIRED_ERRANDS = _SQL.statement("forget_expired_errands")
UNANSWERED_ERRAND = _SQL.query("unanswered_errand", Row)
RENEW_ERRAND = _SQL.statement("renew_errand")
