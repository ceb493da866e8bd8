"""The settings that cruxd lays over the user's own for one run.

claude joins the settings of `--settings` with those of the user and the project. But it reads only
the last such flag, so one that the user has put in `worker.command` is folded in here.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from cruxd.system.errors import Refusal


def text(ours: dict[str, object], command: Sequence[str], workdir: str) -> str:
    return json.dumps(_merged(_users(command, workdir), ours), indent=1)


def _users(command: Sequence[str], workdir: str) -> object:
    given = "{}"
    for word, following in zip(command, [*command[1:], "{}"], strict=True):
        if word == "--settings":
            given = following
        elif word.startswith("--settings="):
            given = word.partition("=")[2]
    try:
        inline = given.lstrip().startswith("{")
        return json.loads(given if inline else Path(workdir, given).read_bytes())
    except (OSError, ValueError) as error:
        raise Refusal(f"Cannot read the --settings in worker.command: {error}.") from None


def _merged(theirs: object, ours: object) -> object:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
