"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.contract.letters import Letter
from cruxd.contract.names import SenderKind
from cruxd.protocol.messages.routes import FileContent
from cruxd.server.runs.rows import Run
from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class DueMail:
    run: str
    item: int
    message: int


@dataclass(frozen=True)
class Remark:
    """A post, as a new conversation is told of it. `cut` says that only its start is here."""

    type: str
    actor: str
    kind: SenderKind | None
    text: str
    cut: bool


@dataclass(frozen=True)
class AttachmentRow:
    id: str
    name: str
    size: int
    event: int
    message: int | None  # This is the event again, if that is a message and not a run's task.


_SQL = SqlFile.beside(__file__)

ADD_MESSAGE = _SQL.statement("add_message")
WAITING_LETTERS = _SQL.query("waiting_letters", Letter)
WAKING_KINDS = _SQL.query("waking_kinds", str)
BRIEF_RUN = _SQL.statement("brief_run")
HUSH = _SQL.statement("hush")
MARK_HEARD = _SQL.query("mark_heard", int)
MAIL_DUE = _SQL.query("mail_due", DueMail)
SAID_LATELY = _SQL.query("said_lately", Remark)
CREW_MEMBER_ON = _SQL.query("crew_member_on", str)
ADD_ATTACHMENT = _SQL.statement("add_attachment")
ATTACH = _SQL.query("attach", str)
ATTACH_COPY = _SQL.query("attach_copy", str)
GET_ATTACHMENT = _SQL.query("get_attachment", FileContent)
ATTACHMENTS_OF = _SQL.query("attachments_of", AttachmentRow)
FORGET_UNATTACHED = _SQL.statement("forget_unattached")
LAST_TO_WORK = _SQL.query("last_to_work", Run)
