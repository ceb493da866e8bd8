"""The page: its listener, signing in to it, and the figures behind its timeline and /metrics."""

from typing import Annotated

from pydantic import Field

from cruxd.protocol.base import OPERATOR, Operation


class Listen(Operation):
    """Turn the loopback listener on or off. It stays so across restarts."""

    route, roles = "PUT /api/web/listener", OPERATOR
    on: bool
    port: Annotated[int, Field(ge=0, le=65535)] | None = Field(
        default=None, description="0 for any free one. By default, the one that it has, or 7420."
    )


class SignInLink(Operation):
    """Make a link that signs one browser in to the page, once, within ten minutes."""

    route, replayable = "POST /api/web/links", False


class SignOutEverywhere(Operation):
    """Sign every browser out of the account, and void its unused links."""

    route = "POST /api/web/sign-out"


class Timeline(Operation):
    """List the runs that were under way in the last hours, in the order that they started."""

    route = "GET /api/timeline"
    hours: Annotated[int, Field(ge=1, le=168)] = 12


class Gauges(Operation):
    """Read the figures that /metrics serves."""

    route = "GET /api/gauges"
