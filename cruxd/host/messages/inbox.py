"""A run's inbox: the folder through which messages and attachments reach a worker.

    inbox/MESSAGE-PART-PARTS    a message, or a part of a long one, as the agent CLI's hook reads it
    inbox/files/ID/NAME         an attachment
    inbox/taken/                an empty file for each part that the hook has passed on

The worker can read all of it, and can write only in taken/. The host never opens anything there.
"""

import base64
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import structlog
from anyio.to_thread import run_sync

from cruxd.contract import letters
from cruxd.host.link import Link
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.following import progress
from cruxd.protocol.hosts.polling import Assignment
from cruxd.protocol.messages.mail import Enclosure, Mail
from cruxd.protocol.messages.operations import Download
from cruxd.system import files
from cruxd.system.errors import Refusal

log = structlog.get_logger()

_DOWNLOAD_PATIENCE = 120
_MOST_READS = 30  # of 8 MB each. What is heard after that in a transcript is only sent again.
_PART = re.compile("[0-9]+-[0-9]+-[0-9]+")


def path_of(folder: RunFolder) -> Path:
    return folder.path / "inbox"


def prepare(folder: RunFolder) -> Path:
    for path in (path_of(folder), path_of(folder) / "taken"):
        path.mkdir(0o700, exist_ok=True)
    return path_of(folder)


def _place(file: Enclosure) -> str:
    return f"inbox/files/{file.id}/{file.name}"


def paths(folder: RunFolder, enclosed: Iterable[Enclosure]) -> list[str]:
    """Where the worker finds some attachments. One that is not there is refused."""
    found = [folder.path / _place(file) for file in enclosed]
    if missing := [path.name for path in found if not path.exists()]:
        raise Refusal(f"The attachment {missing[0]} could not be fetched from the server.")
    return list(map(str, found))


async def stock(link: Link, folder: RunFolder, assignment: Assignment) -> None:
    """Fetches a thread's attachments before a launch, which is refused if one is missing."""
    before = RunFolder(folder.state, assignment.resume_run) if assignment.resume_run else None
    try:
        await _fetch(link, folder, assignment.files, before)
    except (Refusal, OSError) as error:
        log.warning(
            "attachment_missing", item=assignment.item, run=assignment.run, error=str(error)
        )


async def _fetch(
    link: Link, folder: RunFolder, enclosed: Sequence[Enclosure], before: RunFolder | None = None
) -> None:
    for file in enclosed:
        path = folder.path / _place(file)
        for parent in (path_of(folder), path.parent.parent, path.parent):
            parent.mkdir(0o700, exist_ok=True)  # This fails if the run's folder has moved.
        if before:
            with suppress(OSError):
                os.link(before.file(_place(file)), path, follow_symlinks=False)
        if not path.exists():
            with anyio.fail_after(_DOWNLOAD_PATIENCE):
                content = await link.insist(Download(attachment=file.id))
            await run_sync(files.publish, path, base64.b64decode(content["data"]))


async def put(link: Link, folder: RunFolder, mail: Mail) -> None:
    """Leaves a message for a running worker's hook. With no hook, it waits for the next run."""
    spec = folder.spec()
    if not (spec and spec.mark and (hook := spec.agent.hook)) or mail.letter.id in spec.letters:
        return
    with suppress(FileNotFoundError):  # The run has ended, so its successor gets the message.
        await _fetch(link, folder, mail.files)
        if not folder.path.exists():
            return
        enclosed = paths(folder, mail.files)
        parts = letters.in_parts(mail.letter, spec.mark, enclosed, hook.part_size)
        for part, text in parts.items():
            await run_sync(files.publish, path_of(folder) / _file_name(part), hook.encode(text))


class Hearing:
    """Works out which messages have reached the model of a run."""

    def __init__(self, folder: RunFolder, spec: Spec) -> None:
        self._folder, self._spec = folder, spec
        self.listener = spec.agent.hook.listener(spec.at) if spec.agent.hook else None
        self.tail = progress.Tail()
        self._parts: set[letters.Part] = set()

    def so_far(self, transcript: Path | None) -> tuple[int, ...]:
        """Reads on in the transcript. This blocks, so call it in a thread."""
        if not (self.listener and self._spec.mark):
            return ()
        for line in self.tail.lines(transcript):
            for text in self.listener.feed(line):
                self._parts |= letters.parts_in(text, self._spec.mark)
        briefed = self._spec.letters if self.listener.replied else ()
        return (*briefed, *letters.complete(self._parts))

    def at_end(self, *, reported: bool) -> tuple[int, ...]:
        inbox = path_of(self._folder)
        put = [path.name for path in inbox.glob("*") if _PART.fullmatch(path.name)]
        if not (put or self._spec.letters):
            return ()
        transcript = progress.transcript(self._spec)
        heard = self.so_far(transcript)
        for _ in range(_MOST_READS):
            if not self.tail.more:
                break
            heard = self.so_far(transcript)
        if reported and self.listener and not self.listener.replied:
            # The transcript tells nothing. But the report was written after every hook had run.
            taken = (name for name in put if os.path.lexists(inbox / "taken" / name))
            return letters.complete({letters.Part(*map(int, name.split("-"))) for name in taken})
        return heard


def _file_name(part: letters.Part) -> str:
    """The hook takes the files in the order of their names."""
    return f"{part.message:012}-{part.number:04}-{part.total}"
