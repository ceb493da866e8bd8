"""Reads the SQL files beside this module.

`queries/runs.sql` holds queries named `runs.<name>`, each under a `-- name:` line. A line that
ends in `-- if x` is left out unless the argument `x` is given, so that an optional filter needs
no `OR x IS NULL`, which would keep the planner off its index.
"""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from cruxd.system.errors import Refusal

_HERE = Path(__file__).parent
_OPTIONAL = re.compile(r"^.*-- if (\w+)\n", re.MULTILINE)

QUERIES = {
    f"{path.stem}.{name}": text.strip().removesuffix(";") + "\n"
    for path in _HERE.glob("queries/*.sql")
    for block in path.read_text().split("-- name: ")[1:]
    for name, text in [block.split("\n", 1)]
}
_SWITCHES = {name: _OPTIONAL.findall(text) for name, text in QUERIES.items()}


def query(name: str, arguments: Mapping[str, object]) -> str:
    given = (x for x in _SWITCHES[name] if arguments[x] is not None and arguments[x] is not False)
    return _variant(name, frozenset(given))


@cache
def _variant(name: str, given: frozenset[str]) -> str:
    return _OPTIONAL.sub(lambda line: line[0] if line[1] in given else "", QUERIES[name])


def migrations(serial: str) -> list[str]:
    """In order; the schema's version is how many have run. `serial` declares a growing key."""
    scripts = sorted(_HERE.glob("migrations/*.sql"))
    return [path.read_text().replace("{serial}", serial) for path in scripts]


def check_version(database: str, version: int, known: int) -> None:
    if version > known:
        raise Refusal(
            f"{database} is from a newer cruxd (schema {version}; this one knows {known}), "
            "and was left untouched.\nUpgrade cruxd."
        )
