"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

MERGE = Route[Any]("POST /api/items/{item}/merge")
