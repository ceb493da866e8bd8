"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

START_LEAD = Route[Any]("PUT /api/leads/{project}")
STOP_LEAD = Route[Any]("POST /api/leads/{project}/stop")
