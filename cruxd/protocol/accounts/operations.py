"""Accounts, their tokens and their settings."""

from typing import Annotated

from pydantic import Field, StrictBool

from cruxd.protocol.accounts import routes
from cruxd.protocol.base import OPERATOR, Operation, Slug, Value


class WorkerSilence(Value):
    """In a change of settings, a field that is left out keeps its value."""

    minutes: Annotated[int, Field(ge=15, le=10_080)] = 240
    reap: StrictBool = False
    notify: StrictBool = False


class Settings(Operation):
    """Read the account's settings."""

    route = routes.SETTINGS


class ChangeSettings(Operation):
    """Change some of the account's settings."""

    route = routes.CHANGE_SETTINGS
    worker_silence: WorkerSilence


class Accounts(Operation):
    """List the accounts, with the ids of their tokens."""

    route, roles = routes.ACCOUNTS, OPERATOR


class AddAccount(Operation):
    """Add an account, and show its first token."""

    route, roles, replayable = routes.ADD_ACCOUNT, OPERATOR, False
    name: Slug
    push_urls: tuple[str, ...] = ()


class SetPushTargets(Operation):
    """Replace the Apprise URLs that an account's pushes go to."""

    route, roles = routes.SET_PUSH_TARGETS, OPERATOR
    name: Slug
    push_urls: tuple[str, ...]


class AddToken(Operation):
    """Make another token for an account. It is shown this once."""

    route, roles, replayable = routes.ADD_TOKEN, OPERATOR, False
    name: Slug


class Revoke(Operation):
    """Revoke one of an account's tokens, or all of them."""

    route, roles = routes.REVOKE, OPERATOR
    name: Slug
    token: str | None = Field(default=None, description="The token, or its id.")
