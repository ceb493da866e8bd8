"""Words how much of each subscription is used, for `ps` and the digest."""

import time
from collections.abc import Sequence

from cruxd.protocol.hosts.routes import ListedWindow


def lines(windows: Sequence[ListedWindow]) -> list[str]:
    several = len({window["host"] for window in windows}) > 1
    return [
        f"{w['cli']}{several * (' on ' + w['host'])}: {w['used']:.0%} of the "
        f"{w['name'].replace('_', '-')} window is used; it resets "
        + time.strftime("%a %H:%M", time.localtime(w["resets_at"]))
        for w in windows
    ]
