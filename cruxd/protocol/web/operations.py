"""The page: its listener, signing in to it, and the figures behind its screens and /metrics."""

from typing import Annotated

from pydantic import Field

from cruxd.protocol.base import COMMAS, EVERYONE, OPERATOR, Number, Operation
from cruxd.protocol.web import routes

Moment = Annotated[float, Field(ge=0, lt=2**33)]  # seconds since the epoch


class PageAddress(Operation):
    """Read the address at which browsers reach the page."""

    route, roles = routes.PAGE_ADDRESS, EVERYONE


class Listen(Operation):
    """Turn the loopback listener on or off. It stays so across restarts."""

    route, roles = routes.LISTEN, OPERATOR
    on: bool
    port: Annotated[int, Field(ge=0, le=65535)] | None = Field(
        default=None, description="0 for any free one. By default, the one that it has, or 7420."
    )


class SignInLink(Operation):
    """Make a link that signs one browser in to the page, once, within ten minutes."""

    route, replayable = routes.SIGN_IN_LINK, False


class SignOutEverywhere(Operation):
    """Sign every browser out of the account, and void its unused links."""

    route = routes.SIGN_OUT_EVERYWHERE


class Inbox(Operation):
    """Sum up the 200 open threads that changed last, or the given ones, latest first."""

    route = routes.INBOX
    items: Annotated[tuple[Number, ...], COMMAS] = Field(
        default=(), description="Threads' numbers, with commas between them."
    )


class Timeline(Operation):
    """List the runs that were under way in the last hours, in the order that they started."""

    route = routes.TIMELINE
    hours: Annotated[int, Field(ge=1, le=168)] = 12
    since: Moment | None = Field(
        default=None, description="The period's start, in place of `hours`."
    )
    until: Moment | None = Field(default=None, description="The period's end. By default, now.")


class Gauges(Operation):
    """Read the figures that /metrics serves."""

    route = routes.GAUGES
