"""The two failures that a user is shown as a message, with no traceback."""


class Refusal(Exception):
    """Nothing was done. The message says what was found, and what would help."""

    def __init__(self, message: str, status: int = 409) -> None:
        super().__init__(message)
        self.status = status  # as HTTP has them: 400, 401, 403, 404, 409 or 413


class Unreachable(Exception):
    """The server gave no answer, so the request may or may not have been carried out."""
