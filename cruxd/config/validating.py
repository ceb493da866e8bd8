"""Reads a TOML file into a model. A wrong key or value is refused with its place."""

import difflib
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import (
    BaseModel,
    ValidationError,
)

from cruxd.protocol.hosts.limits import TYPED
from cruxd.system.errors import Refusal
from cruxd.system.toml import read_toml

Model = TypeVar("Model", bound=BaseModel)


def load_file(path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate(read_toml(path), context=TYPED)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    place = ".".join(str(part) for part in error["loc"] if part != "[key]")[:200]
    if error["type"] == "model_type":
        raise Refusal(f"{path}: {place}: Input should be a table, as in [{place}].")
    if error["type"] != "extra_forbidden":
        parts = (str(path), place, error["msg"].removeprefix("Value error, "))
        raise Refusal(": ".join(filter(None, parts)) + ".")
    *table, key = (str(part) for part in error["loc"])
    known = _keys(model, table)
    nearest = max(known, key=lambda name: _likeness(key, name.rpartition(".")[2]))
    raise Refusal(f"{path}: unknown key {place}. The nearest valid one is {nearest}.")


def _likeness(a: str, b: str) -> float:
    return difflib.SequenceMatcher(None, a.lower()[:100], b).ratio()


def _keys(shape: Any, table: list[str], prefix: str = "") -> list[str]:
    """Every valid dotted key, those of the given table first."""
    name = table[0] if table else "NAME"
    if not (isinstance(shape, type) and issubclass(shape, BaseModel)):
        if getattr(shape, "__origin__", None) in (dict, list):
            return _keys(get_args(shape)[-1], table[1:], f"{prefix}{name}.")
        return []
    named = ((field.alias or key, field) for key, field in shape.model_fields.items())
    fields = sorted(named, key=lambda field: field[0] != name)
    inner = [_keys(field.annotation, table[1:], f"{prefix}{key}.") for key, field in fields]
    return [prefix + key for key, _ in fields] + [key for keys in inner for key in keys]
