"""What every operation has: a route, the roles that may call it, and its field types."""

import os
from typing import Annotated, Any, ClassVar, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cruxd.protocol.accounts.routes import Role
from cruxd.protocol.complaints import complaint
from cruxd.protocol.wire import TEXT_LIMIT, R_co, Route
from cruxd.system.errors import Refusal
from cruxd.system.text import clean, one_line

OPERATOR: frozenset[Role] = frozenset({"operator"})
USERS: frozenset[Role] = OPERATOR | {"user"}
LEADS: frozenset[Role] = USERS | {"lead"}
POSTERS: frozenset[Role] = LEADS | {"crew", "worker"}
EVERYONE: frozenset[Role] = POSTERS | {"review"}


def _text(value: object) -> object:
    """Cleans a text before pydantic checks its type, as that check rejects a lone surrogate."""
    if not isinstance(value, str):
        return value
    if len(value.encode(errors="replace")) > TEXT_LIMIT:
        raise ValueError("is over the limit of 1 MB; put the bulk in a file and give its path")
    text = clean(value)
    if not text.strip():
        raise ValueError("is empty; say what it is about")
    return text


def _slug(value: str) -> str:
    plain = value[:1].isalnum() and all(char.isalnum() or char in "._-" for char in value)
    if not plain or len(value) > 64:
        raise ValueError(
            f"{one_line(value, 70)!r} is not a valid name: use up to 64 letters, digits, . _ and -"
        )
    return value


def new_id() -> str:
    return os.urandom(6).hex()


Text = Annotated[str, BeforeValidator(_text)]
Line = Annotated[Text, AfterValidator(lambda text: one_line(text, 200))]
Slug = Annotated[str, AfterValidator(_slug)]
Number = Annotated[int, Field(ge=0, lt=2**63)]
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{12,32}$")]
# A word cannot start with a dash, so no program can take it for an option.
Word = Annotated[str, Field(pattern=r"^\w[\w./:@\[\]-]*$", max_length=200)]
# A list in a query string has commas between its entries.
COMMAS = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
Wait = Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for something to say.")]


class Value(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class Operation(Value):
    """One request. Its docstring is its description, in the API reference and as an MCP tool."""

    route: ClassVar[Route[Any]]
    roles: ClassVar[frozenset[Role]] = USERS
    tool: ClassVar[str | None] = None  # An operation with a name here is also an MCP tool.
    # The server stores a reply to answer a repeated request. Turn that off if it holds a secret.
    replayable: ClassVar[bool] = True

    @classmethod
    def writes(cls) -> bool:
        return cls.route.method != "GET"


class Replying(Protocol[R_co]):
    """An operation, as the type checker sees it: something whose reply has a known shape."""

    @property
    def route(self) -> Route[R_co]: ...


class Signed(Operation):
    """An operation that the caller may sign with a name."""

    actor: Line | None = Field(
        default=None, description="The byline. Inside a run it is the run's own."
    )


Op = TypeVar("Op", bound=Operation)


def parse(operation: type[Op], fields: dict[str, Any]) -> Op:
    """Refuses bad fields by name, and never repeats their values, which may be huge or secret."""
    try:
        return operation.model_validate(fields)
    except ValidationError as invalid:
        raise Refusal(complaint(invalid.errors(include_input=False)[0]), "invalid") from None
