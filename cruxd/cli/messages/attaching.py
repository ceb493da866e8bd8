"""`--attach`: reads the files that go with a task or a message, and uploads them."""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from cruxd.cli.common import api
from cruxd.protocol.messages import routes
from cruxd.system import paths
from cruxd.system.errors import Refusal

_MEGABYTES = routes.ATTACHMENT_LIMIT >> 20

option = click.option(
    "--attach",
    metavar="FILE",
    multiple=True,
    help=f"A file for the worker to read, of up to {_MEGABYTES} MB. It may be repeated.",
)


def checked(names: Iterable[str], folder: Path = Path()) -> list[Path]:
    """The files with these names. Nothing has been sent if one of them is refused."""
    found = list(dict.fromkeys(folder / paths.typed(name) for name in names))
    if len(found) > routes.MOST_ATTACHMENTS:
        raise Refusal(f"At most {routes.MOST_ATTACHMENTS} files can be attached at once.")
    for path in found:
        if not path.exists() or path.is_dir():
            trouble = "it is a folder" if path.is_dir() else "there is no such file"
            raise Refusal(f"Cannot attach {path}: {trouble}.")
        _check_size(path, path.stat().st_size)
    return found


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(routes.ATTACHMENT_LIMIT + 1)
    except OSError as error:
        raise Refusal(f"Cannot attach {path}: {error.strerror}.") from None
    _check_size(path, len(data))  # A pipe has no size until it has been read.
    return data


def _check_size(path: Path, size: int) -> None:
    if size > routes.ATTACHMENT_LIMIT:
        raise Refusal(
            f"Cannot attach {path}: it is over the limit of {_MEGABYTES} MB.", "too_large"
        )


def upload(files: Sequence[Path]) -> list[str]:
    """The ids under which a request can attach the files."""
    return [
        api.ask(routes.UPLOAD, name=path.name, data=base64.b64encode(read(path)).decode())["id"]
        for path in files
    ]
