"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

DIGEST = Route[Any]("GET /api/digest")
PUSH_DIGEST = Route[Any]("POST /api/digest")
DIFF = Route[Any]("POST /api/items/{item}/diff")
OPEN_AMONG = Route[Any]("POST /api/items/open")
SPAWN = Route[Any]("POST /api/runs")
PS = Route[Any]("GET /api/runs")
AWAIT = Route[Any]("GET /api/items/{item}/outcome")
CANCEL_RUN = Route[Any]("POST /api/items/{item}/cancel")
PAUSE = Route[Any]("POST /api/gate")
RECONCILE = Route[Any]("POST /api/reconcile")
LOGS = Route[Any]("GET /api/items/{item}/logs")
