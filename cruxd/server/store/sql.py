"""Reads SQL files, and turns the rows of their queries into typed values.

Each feature keeps its queries in a `queries.sql`, each under a `-- name:` line. A line that ends in
`-- if x` is left out unless the argument `x` is given, and `-- if x and y` needs both. That way an
optional filter needs no `OR x IS NULL`, which would keep the planner off its index.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, TypeAdapter

from cruxd.system.errors import Refusal

T = TypeVar("T")
Columns = Mapping[str, Any]

_HERE = Path(__file__).parent
_OPTIONAL = re.compile(r"^.*-- if (\w+(?: and \w+)*)\n", re.MULTILINE)
_SCALARS = (int, float, str, bool, NoneType)


class Query(Generic[T]):
    """One statement, and the type that each of its rows becomes.

    That type is a scalar, for a query of one column. Otherwise it is a class whose annotated
    fields name columns: a dataclass, or the TypedDict of a reply.
    """

    def __init__(self, name: str, text: str, row: type[T]) -> None:
        self.name = name
        self.text = text
        self.row = row
        self.switches = {x for names in _OPTIONAL.findall(text) for x in names.split(" and ")}

    def sql(self, arguments: Columns) -> str:
        given = (x for x in self.switches if arguments[x] is not None and arguments[x] is not False)
        return _variant(self.text, frozenset(given))

    @cached_property
    def read(self) -> Callable[[Columns], T]:
        if self.row in _SCALARS:
            make: Callable[[Any], T] = self.row
            return lambda columns: make(*columns.values())
        decoders = {name: _decoder(hint) for name, hint in get_type_hints(self.row).items()}

        def read(columns: Columns) -> T:
            fields = {
                name: decode(value) if (decode := decoders[name]) and value is not None else value
                for name, value in columns.items()
                if name in decoders
            }
            return self.row(**fields)

        return read


def _decoder(hint: Any) -> Callable[[Any], Any] | None:
    """SQLite has no booleans, and both engines keep a model or a list as JSON text."""
    if get_origin(hint) in (Union, UnionType):
        hint = get_args(hint)[0]  # as in `X | None`
    if hint is bool:
        return bool
    if get_origin(hint) in (tuple, list, dict):
        return TypeAdapter(hint).validate_json
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        # A frozen model can be shared, and some texts, such as a host's offer, are read very often.
        frozen = hint.model_config.get("frozen")
        return lru_cache(4)(hint.model_validate_json) if frozen else hint.model_validate_json
    return None


@cache
def _variant(text: str, given: frozenset[str]) -> str:
    return _OPTIONAL.sub(lambda line: line[0] if given >= {*line[1].split(" and ")} else "", text)


class SqlFile:
    """The named blocks of one `queries.sql`."""

    def __init__(self, path: Path) -> None:
        blocks = (block.split("\n", 1) for block in path.read_text().split("-- name: ")[1:])
        self._texts = {name: text.strip().removesuffix(";") + "\n" for name, text in blocks}

    @classmethod
    def beside(cls, module_file: str) -> "SqlFile":
        return cls(Path(module_file).with_suffix(".sql"))

    def query(self, name: str, row: type[T]) -> Query[T]:
        return Query(name, self._texts[name], row)

    def statement(self, name: str) -> Query[None]:
        """A query that returns no rows."""
        return self.query(name, NoneType)


def as_keys(values: Iterable[str | int]) -> str:
    """Encodes a list so that both engines can read it with `SELECT key FROM json_each(…)`."""
    return json.dumps(dict.fromkeys(sorted(values), 0))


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
