"""The arrangements of hosts and servers that the crash test runs on."""

from random import Random

from tests.support.postgres import Cluster


def embedded(fleet):
    """One daemon, which is its own server."""
    fleet.add_host("home")


def split(fleet):
    """A host, and `cruxd server` on SQLite."""
    fleet.add_host("host", [fleet.add_server("server")])


def cluster(fleet):
    """Three hosts and two servers on one PostgreSQL, with one outage after another."""
    postgres = fleet.stack.enter_context(Cluster())
    url = postgres.database("crux")
    ports = [fleet.add_server(f"server-{number}", url) for number in (1, 2)]
    for number in (1, 2, 3):
        fleet.add_host(f"host-{number}", ports)
    rng, fleet.rounds = Random(fleet.seed), 0

    def outage(what):
        fleet.pause(rng.uniform(1, 3))
        fleet.ledger.note("outages", what)

    def outages():
        while not fleet.calm:
            outage("server killed")
            fleet.services[rng.choice(fleet.servers)].kill("at random")
            outage("host cut off")
            line = rng.choice(fleet.proxies)
            line.fail(rng.choice(["down", "slow", "502"]))
            fleet.pause(rng.uniform(1, 5))
            line.mend()
            outage("PostgreSQL restarted")
            postgres.restart(rng.choice(["fast", "immediate"]))
            fleet.rounds += 1

    fleet.in_background(outages)


LAYOUTS = {layout.__name__: layout for layout in (embedded, split, cluster)}
