"""Messages and attachments, as the server hands them to a host."""

from cruxd.contract.letters import Letter
from cruxd.protocol.base import Id, Number, Value
from cruxd.protocol.messages.operations import FileName


class Enclosure(Value):
    """An attachment, which the host downloads unless it has it already."""

    id: Id
    name: FileName
    message: Number | None  # This is None for a file that came with the task.


class Mail(Value):
    """A waiting message for a running worker."""

    run: Id
    item: Number
    letter: Letter
    files: tuple[Enclosure, ...] = ()

    @property
    def id(self) -> str:
        return mail_id(self.run, self.letter.id)


def mail_id(run: str, message: int) -> str:
    """What a host lists in its poll while it has the mail, so that it is not sent again."""
    return f"{run[:16]}{message:x}"
