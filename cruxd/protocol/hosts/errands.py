"""Errands: the questions that the server puts to a host, each with the type of its answer."""

from typing import ClassVar, Generic, TypeVar, cast

from pydantic import BaseModel

from cruxd.protocol.base import Value

A = TypeVar("A")


class Details(Value, Generic[A]):
    """What one kind of errand asks. The type parameter is the shape of the host's answer.

    That shape is a model if the server acts on the answer, and is then checked on arrival. It is
    the TypedDict of a reply if the server only passes the answer on.
    """

    task: ClassVar[str]  # Its name on the wire and in the database.

    @classmethod
    def read_answer(cls, answer: object) -> A:
        [shape] = cast(type[BaseModel], cls.__base__).__pydantic_generic_metadata__["args"]
        return cast(A, shape.model_validate(answer) if issubclass(shape, BaseModel) else answer)
