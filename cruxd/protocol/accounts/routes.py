"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

SETTINGS = Route[Any]("GET /api/account/settings")
CHANGE_SETTINGS = Route[Any]("PATCH /api/account/settings")
ACCOUNTS = Route[Any]("GET /api/accounts")
ADD_ACCOUNT = Route[Any]("POST /api/accounts")
SET_PUSH_TARGETS = Route[Any]("PUT /api/accounts/{name}/push")
ADD_TOKEN = Route[Any]("POST /api/accounts/{name}/tokens")
REVOKE = Route[Any]("POST /api/accounts/{name}/revoke")
WHO_AM_I = Route[Any]("GET /api/whoami")
