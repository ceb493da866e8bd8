"""Attachments. They are kept in the database, so that a worker on any host can be given them."""

from collections.abc import Iterable

from cruxd.protocol.base import new_id
from cruxd.protocol.messages.mail import Enclosure
from cruxd.protocol.threads.routes import MarkedPost, ShownPost
from cruxd.server.messages.queries import ATTACH, ATTACH_COPY, ATTACHMENTS_OF
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal


async def attach(tx: Tx, item: int, event: int, uploads: Iterable[str]) -> None:
    """Joins files to a post. A file that a post has already is copied."""
    for id in dict.fromkeys(uploads):
        place = {"id": id, "item": item, "event": event}
        if not (
            await tx.first(ATTACH, **place) or await tx.first(ATTACH_COPY, **place, copy=new_id())
        ):
            raise Refusal(f"There is no uploaded file {id}. Upload it again.", "not_found")


async def enclosures(tx: Tx, item: int) -> tuple[Enclosure, ...]:
    files = await tx.all(ATTACHMENTS_OF, item=item)
    return tuple(Enclosure(id=file.id, name=file.name, message=file.message) for file in files)


async def added_to(tx: Tx, item: int, posts: Iterable[MarkedPost]) -> list[ShownPost]:
    shown: dict[int, ShownPost] = {post["id"]: {**post, "attachments": []} for post in posts}
    for file in await tx.all(ATTACHMENTS_OF, item=item):
        if post := shown.get(file.event):
            post["attachments"].append({"id": file.id, "name": file.name, "size": file.size})
    return list(shown.values())
