"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

LISTEN = Route[Any]("PUT /api/web/listener")
SIGN_IN_LINK = Route[Any]("POST /api/web/links")
SIGN_OUT_EVERYWHERE = Route[Any]("POST /api/web/sign-out")
TIMELINE = Route[Any]("GET /api/timeline")
GAUGES = Route[Any]("GET /api/gauges")
