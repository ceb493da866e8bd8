"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, TypedDict

from cruxd.protocol.wire import Route

# The operator is whoever can open the server's unix socket. A user holds an account's token.
Role = Literal["operator", "user", "lead", "crew", "worker", "review"]


class SilenceSettings(TypedDict):
    """After how many minutes a silent worker is flagged, and what else happens then."""

    minutes: int
    reap: bool
    notify: bool


class AccountSettings(TypedDict):
    """All of an account's settings."""

    worker_silence: SilenceSettings


class ListedAccount(TypedDict):
    """An account, with the number of its push targets and the ids of its tokens."""

    id: int
    name: str
    push_targets: int
    tokens: list[str]


class Token(TypedDict):
    """A token, which is shown only this once, and the id by which it is listed and revoked."""

    token: str
    token_id: str


class NewToken(Token):
    """A new token for the account `name`. The token is shown only this once."""

    name: str


class TargetsSet(TypedDict):
    """How many push targets the account now has."""

    name: str
    targets: int


class Revoked(TypedDict):
    """How many of the account's tokens were revoked, and how many browsers were signed out."""

    name: str
    revoked: int
    signed_out: int


class TokenScope(TypedDict):
    """A token's role, and whatever it is bound to."""

    role: Role
    actor: str | None
    project: str | None
    item: int | None


SETTINGS = Route[AccountSettings]("GET /api/account/settings")
CHANGE_SETTINGS = Route[AccountSettings]("PATCH /api/account/settings")
ACCOUNTS = Route[list[ListedAccount]]("GET /api/accounts")
ADD_ACCOUNT = Route[NewToken]("POST /api/accounts")
SET_PUSH_TARGETS = Route[TargetsSet]("PUT /api/accounts/{name}/push")
ADD_TOKEN = Route[NewToken]("POST /api/accounts/{name}/tokens")
REVOKE = Route[Revoked]("POST /api/accounts/{name}/revoke")
WHO_AM_I = Route[TokenScope]("GET /api/whoami")
