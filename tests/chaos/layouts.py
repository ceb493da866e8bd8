"""The arrangements of hosts and servers that the crash test runs on."""

from tests.chaos import troubles
from tests.support.postgres import Cluster


def embedded(fleet):
    """One daemon, which is its own server."""
    fleet.add_host("home")
    troubles.repeat(fleet, troubles.upgrade, troubles.suspend)


def split(fleet):
    """A host, and `cruxd server` on SQLite."""
    fleet.add_host("host", [fleet.add_server("server")])
    troubles.repeat(fleet, troubles.upgrade, troubles.suspend)


def cramped(fleet):
    """One daemon, on a disk that keeps filling up. Mounting that takes root, or `unshare -rm`."""
    fleet.cramped = True
    troubles.mount_small_disk(fleet)
    fleet.add_host("disk/home")
    troubles.repeat(fleet, troubles.fill_disk)


def cluster(fleet):
    """Three hosts and two servers on one PostgreSQL, with one outage after another."""
    postgres = fleet.stack.enter_context(Cluster())
    url = postgres.database("crux")
    ports = [fleet.add_server(f"server-{number}", url) for number in (1, 2)]
    for number in (1, 2, 3):
        fleet.add_host(f"host-{number}", ports)

    def restart_postgres(_fleet, rng):
        """PostgreSQL restarted"""
        postgres.restart(rng.choice(["fast", "immediate"]))

    troubles.repeat(fleet, troubles.kill_server, troubles.cut_off, restart_postgres)


LAYOUTS = {layout.__name__: layout for layout in (embedded, split, cramped, cluster)}
