"""The two failures that a user is shown as a message, with no traceback."""

from typing import Literal

# Programs match on these codes, so a released one is never renamed. docs/api.md lists them.
Code = Literal[
    "invalid",
    "unauthenticated",
    "forbidden",
    "not_found",
    "conflict",
    "too_large",
    "version_mismatch",
    "thread_closed",
    "run_open",
    "needs_human",
    "gate_missing",
    "host_unreachable",
    "host_silent",
]
_STATUS: dict[Code, int] = {
    "invalid": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "too_large": 413,
}


class Refusal(Exception):
    """Nothing was done. The message says what was found, and what would help."""

    def __init__(self, message: str, code: Code = "conflict") -> None:
        super().__init__(message)
        self.code = code

    @property
    def status(self) -> int:
        """The HTTP status. A code that has none of its own is a kind of conflict."""
        return _STATUS.get(self.code, 409)


class Unreachable(Exception):
    """The server gave no answer, so the request may or may not have been carried out."""
