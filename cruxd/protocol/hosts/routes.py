"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

HOSTS = Route[Any]("GET /api/hosts")
DRAIN = Route[Any]("POST /api/hosts/drain")
FORGET_HOST = Route[Any]("POST /api/hosts/forget")
TAKE_WORK = Route[Any]("POST /api/hosts/{host}/work")
SUPERVISE = Route[Any]("PUT /api/runs/{run}")
STARTED = Route[Any]("POST /api/runs/{run}/started")
DELIVER = Route[Any]("PUT /api/runs/{run}/outcome")
REPLY = Route[Any]("PUT /api/errands/{errand}")
