"""A host's limits, which it reads from `config.toml` and sends to the server with its offer."""

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo

from cruxd.protocol.base import Number, Value
from cruxd.system.durations import parse_duration

# The validation context for what a person has typed, as against what a program has sent.
TYPED = "typed"


def _seconds(value: object, info: ValidationInfo) -> object:
    """A person must give a unit. On the wire and in the database, a bare number is seconds."""
    return parse_duration(value) if info.context == TYPED or isinstance(value, str) else value


class Limits(Value):
    """A host's `[limits]`. Zero turns one off."""

    model_config = ConfigDict(strict=True)

    max_workers: Number = 4
    max_checks: Number = 2
    starts_per_hour: Number = 120
    start_spacing: Annotated[float, BeforeValidator(_seconds)] = 1
    failure_streak: Number = 3
    unattended_usd_per_day: float = Field(default=50, ge=0)
    reserve: float = Field(default=0, ge=0, lt=1)
    resume_after_quota: bool = True
    resume_after_crash: bool = True
