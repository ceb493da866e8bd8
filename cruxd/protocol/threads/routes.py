"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

PUSH = Route[Any]("POST /api/items")
LIST = Route[Any]("GET /api/items")
SHOW = Route[Any]("GET /api/items/{item}")
ACCEPT = Route[Any]("POST /api/items/{item}/accept")
ACTIVITY = Route[Any]("POST /api/activities")
NEED = Route[Any]("POST /api/items/{item}/needs")
NEEDS = Route[Any]("GET /api/needs")
ANSWER = Route[Any]("POST /api/items/{item}/answer")
ROUTE = Route[Any]("POST /api/items/{item}/route")
DONE = Route[Any]("POST /api/items/{item}/done")
PROJECTS = Route[Any]("GET /api/projects")
TAIL = Route[Any]("GET /api/events")
