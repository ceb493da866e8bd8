"""What a client can learn about its own token."""

from cruxd.protocol.accounts import routes
from cruxd.protocol.base import EVERYONE, Operation


class WhoAmI(Operation):
    """The caller's `role`, and the `actor`, `project` and `item` that its token is bound to."""

    route, roles = routes.WHO_AM_I, EVERYONE
