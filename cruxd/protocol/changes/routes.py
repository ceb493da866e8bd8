"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Any

from cruxd.protocol.wire import Route

SWARM_STATUS = Route[Any]("GET /api/board")
SWARM_ASSIGN = Route[Any]("POST /api/agents/{agent}/assign")
SWARM_NUDGE = Route[Any]("POST /api/agents/{agent}/nudge")
SWARM_STOP = Route[Any]("POST /api/agents/{agent}/stop")
GIVE_GRANT = Route[Any]("POST /api/grants")
REVOKE_GRANT = Route[Any]("POST /api/grants/revoke")
ADD_AGENT = Route[Any]("POST /api/agents")
REMOVE_AGENT = Route[Any]("POST /api/agents/{agent}/remove")
ADD_CHANGE = Route[Any]("POST /api/changes")
SHOW_CHANGE = Route[Any]("GET /api/changes/{slug}")
EDIT_CHANGE = Route[Any]("POST /api/changes/{slug}")
CHECK_TASKS = Route[Any]("POST /api/changes/{slug}/tasks")
CLAIM_CHANGE = Route[Any]("POST /api/changes/{slug}/claim")
RELEASE_CHANGE = Route[Any]("POST /api/changes/{slug}/release")
REVIEW_CHANGE = Route[Any]("POST /api/changes/{slug}/review")
GATHER = Route[Any]("POST /api/changes/{slug}/gather")
RUN_GATE = Route[Any]("POST /api/changes/{slug}/gates/{gate}")
COMPLETE = Route[Any]("POST /api/changes/{slug}/complete")
