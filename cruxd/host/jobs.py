"""Slow work on a host, such as a deploy, a gate's command or a merge, kept safe from crashes.

A job is a folder in the state folder's jobs/, named for the errand that asked for it:

    job.json     what was asked, fsynced before the work begins
    reply.json   the answer, fsynced before it is sent

The folder is deleted once the server has acknowledged the answer. Until then only the delivery is
retried, never the work. A folder with no reply.json after a restart is a job that was interrupted.
If the job may be repeated, the host forgets it, and the server hands it out again if it is still
wanted. Otherwise job.json holds the reply that reports the interruption, and that is sent.
"""

import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

import structlog
from anyio.to_thread import run_sync
from pydantic import BaseModel

from cruxd.protocol.hosts.polling import Errand, Reply
from cruxd.system import files

log = structlog.get_logger()


class _Record(BaseModel):
    errand: Errand
    if_interrupted: Reply | None


class Job:
    def __init__(self, state: Path, id: str) -> None:
        self.id = id
        self._path = state / "jobs" / id

    async def carry_out(
        self, errand: Errand, work: Callable[[], Awaitable[Reply]], if_interrupted: Reply | None
    ) -> Reply:
        """Does the work, and keeps its answer. With no `if_interrupted`, a crash may repeat it."""
        try:
            await run_sync(self._begin, _Record(errand=errand, if_interrupted=if_interrupted))
        except OSError as error:
            cause = f"Its host cannot write to {self._path}: {error.strerror}. Nothing was done."
            return Reply(errand=self.id, refusal=cause)
        reply = await work()
        try:
            data = reply.model_dump_json().encode()
            await run_sync(files.publish, self._path / "reply.json", data)
        except OSError as error:  # the answer can still be delivered from memory
            log.warning("answer_not_saved", errand=self.id, error=error.strerror)
        return reply

    def _begin(self, record: _Record) -> None:
        for folder in (self._path.parent, self._path):
            folder.mkdir(0o700, exist_ok=True)
            files.sync_dir(folder.parent)
        files.publish(self._path / "job.json", record.model_dump_json(indent=1).encode())

    def reply_owed(self) -> Reply | None:
        """What the server must hear of a job that an earlier daemon left, if anything."""
        if not (record := self._path / "job.json").exists():
            return None
        if (saved := self._path / "reply.json").exists():
            return Reply.model_validate_json(saved.read_bytes())
        return _Record.model_validate_json(record.read_bytes()).if_interrupted

    def forget(self) -> None:
        # job.json goes first, so that a crash here cannot make a finished job look interrupted.
        (self._path / "job.json").unlink(missing_ok=True)
        shutil.rmtree(self._path, ignore_errors=True)


def undelivered(state: Path) -> list[Reply]:
    """The replies that earlier daemons still owe the server. Forgets every other job."""
    replies = []
    for job in (Job(state, path.name) for path in state.glob("jobs/*/")):
        try:
            reply = job.reply_owed()
        except (OSError, ValueError):
            cause = "Its host's record of it cannot be read, so it may have been carried out."
            reply = Reply.model_construct(errand=job.id, refusal=cause)
        if reply:
            replies.append(reply)
        else:
            job.forget()
    return replies
