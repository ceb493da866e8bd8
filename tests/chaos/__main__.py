"""Kills cruxd over and over, and checks each outcome against the facts."""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import click

from tests.chaos.fleet import Fleet
from tests.chaos.layouts import LAYOUTS
from tests.chaos.sabotage import SABOTAGES
from tests.chaos.trial import Trial


def _try(layout, seed, runs, kills, sabotage, sandboxed, bound):
    """Counts the endings, the kills and the outages, or exits on the first fault."""
    root = Path(tempfile.mkdtemp(prefix="chaos-"))
    with closing(Fleet(root, f"{seed} {layout}", sabotage, sandboxed)) as fleet:
        trial = Trial(fleet, bound)

        def counts():
            return trial.endings.total(), len(fleet.ledger.lines("kills"))

        def enough():
            ran, dead = counts()
            return ran >= runs and dead >= kills and fleet.rounds != 0

        LAYOUTS[layout](fleet)
        trial.run(enough, lambda: click.echo("{}: {} runs, {} kills".format(layout, *counts())))
    if fleet.faults:
        click.echo("\n".join(f"FAULT {fault}" for fault in fleet.faults))
        click.echo(f"Seed {seed}, layout {layout}. Logs and run folders are kept in {root}.")
        sys.exit(1)
    click.echo(
        f"{layout}: the slowest run ended {trial.slowest:.1f} s after its deadline or cancel"
    )
    found = (
        trial.endings,
        Counter(fleet.ledger.lines("kills")),
        Counter(fleet.ledger.lines("outages")) + Counter({"messages heard": sum(trial.talks)}),
    )
    shutil.rmtree(root)
    return found


@click.command(help=__doc__)
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), help="Default: random.")
@click.option("--runs", type=click.IntRange(1), default=10_000, show_default=True, help="At least.")
@click.option("--kills", type=click.IntRange(0), default=1000, show_default=True, help="At least.")
@click.option(
    "--layout",
    "layouts",
    type=click.Choice(list(LAYOUTS)),
    multiple=True,
    default=["embedded", "split", *["cramped"] * (os.getuid() == 0)],
    show_default=True,
    help="May repeat; the runs and kills are shared out.",
)
@click.option("--sabotage", type=click.Choice(list(SABOTAGES)), help="Break cruxd on purpose.")
@click.option(
    "--sandboxed", type=click.FloatRange(0, 1), default=1, show_default=True, help="Share of runs."
)
@click.option("--bound", default=15, show_default=True, help="Seconds from a stop to its outcome.")
def main(seed, runs, kills, layouts, **options):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    click.echo(f"Seed {seed}")
    began, share = time.monotonic(), len(layouts)
    found = [_try(layout, seed, runs / share, kills / share, **options) for layout in layouts]
    endings, killed, outages = (sum(counts, Counter()) for counts in zip(*found, strict=True))
    for what, count in (*sorted(killed.items()), *outages.items(), *endings.most_common()):
        click.echo(f"{count:>7} {what}")
    click.echo(
        f"{endings.total()} runs and {killed.total()} kills in {time.monotonic() - began:.0f} s: "
        "no outcome lost, doubled or wrong, no message lost, no worker started twice, "
        "no process left."
    )


main(prog_name="python -m tests.chaos")
