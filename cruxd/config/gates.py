"""The gate files, which say what a change must pass."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    Field,
)

from cruxd.config.schema import Closed, Duration
from cruxd.config.validating import load_file
from cruxd.protocol.base import Slug, Word
from cruxd.protocol.changes.facts import Gate
from cruxd.system import paths
from cruxd.system.errors import Refusal


class GateTable(Closed):
    required: bool = True
    stall_age: Annotated[Duration, Field(gt=0)] = 1800


class ReviewTable(GateTable):
    rounds: Annotated[int, Field(ge=1)] = 3
    cli: Slug | None = None
    model: Word | None = None


class GateFile(Closed):
    """A change's gates, in order. The last two apply only if the file has a table for them."""

    worktree: GateTable = Field(default_factory=GateTable)
    implement: GateTable = Field(default_factory=GateTable)
    tests: GateTable = Field(default_factory=GateTable)
    review: ReviewTable = Field(default_factory=ReviewTable)
    merge: GateTable = Field(default_factory=GateTable)
    push: GateTable = Field(default_factory=GateTable)
    deploy: GateTable = Field(default_factory=lambda: GateTable(required=False))
    live_test: GateTable = Field(
        default_factory=lambda: GateTable(required=False), alias="live-test"
    )


def read_gates(path: Path) -> tuple[Gate, ...]:
    tables = load_file(path, GateFile).model_dump(by_alias=True)
    kept = {name: table for name, table in tables.items() if table["required"]}
    gates = {name: Gate.model_validate(table | {"name": name}) for name, table in kept.items()}
    if not gates:
        raise Refusal(f"{path}: every gate is left out. Keep one, or use plain threads.")
    for name in ("push", "deploy", "live-test"):
        if name in gates and "merge" not in gates:
            raise Refusal(f"{path}: {name}: it needs the merge gate. Keep that, or leave both out.")
    return tuple(gates.values())


def load_gates(project: str) -> tuple[Gate, ...]:
    """The gates in the project's own gate file, or else those in the common one."""
    own = paths.config_dir() / "gates" / f"{project}.toml"
    return read_gates(own if own.exists() else paths.config_dir() / "gates.toml")


def check_gate_files() -> None:
    for pattern in ("gates.toml", "gates/*.toml"):
        for path in sorted(paths.config_dir().glob(pattern)):
            read_gates(path)
