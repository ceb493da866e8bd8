"""The five things that the coordinator can do. Merging and pushing are not among them.

Each has a key, and a key is acted on at most once, ever.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class _Action:
    key: str
    item: int | None


@dataclass(frozen=True)
class Message(_Action):
    to: str
    text: str


@dataclass(frozen=True)
class Record(_Action):
    """Records that a change's claim is released."""

    why: str


@dataclass(frozen=True)
class Decision(_Action):
    """A `decide` need. With no item it gets a thread of its own."""

    question: str
    quiet: bool = False  # The lead is not shown it, because it asks for what a lead may not do.


@dataclass(frozen=True)
class Agent(_Action):
    """Starts a change's reviewer. The ledger stores this class's name, so it must stay."""


@dataclass(frozen=True)
class Loop(_Action):
    verb: Literal["start", "stop"]
    agent: str


Action = Message | Record | Decision | Agent | Loop
