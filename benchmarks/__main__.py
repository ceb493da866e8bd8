"""Prints the tables of the manual, or only those of the parts that are named; see PARTS."""

import compileall
import os
import platform
import sys
import tempfile
from pathlib import Path

import cruxd
from benchmarks import contenders, detecting, supervising

# The row, its figure, the peer that the goal names, and how many times better the goal asks for.
GOALS = (
    ("Worker exit to waiting client, ms", "exit", "circus", 10),
    ("Spawn by API to worker running, ms", "start", "supervisord", 2),
    ("Trivial runs a second", "runs", "supervisord", 2),
    ("CPU in 20 s beside 200 quiet workers, ms", "cpu", "supervisord", 2),
    ("Listing 200 workers from the shell, ms", "ps", "supervisord", 2),
    ("Result from 200 MB of stream-json, MB/s", "stream", "claude-agent-sdk", 10),
    ("Daemon memory, MiB", "memory", "claude-agent-sdk", 1),
)


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(shown, row)) + " |")
    print(flush=True)


def shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 20 else f"{cell:.1f}"
    return "" if cell is None else str(cell)


def peers(scratch):
    figures = {kind.name: supervising.measure(kind, scratch) for kind in contenders.available()}
    ours, stream = figures["cruxd"], scratch / "stream"
    detecting.write_stream(stream, 200e6)
    ours["stream"], _ = detecting.reading("cruxd", stream)
    speed, peak = detecting.reading("sdk", stream)
    figures["claude-agent-sdk"] = {"stream": speed, "memory": peak}
    rows = []
    for label, key, peer, factor in GOALS:
        ratio = (figures[peer][key] / max(ours[key], 0.1)) ** (
            -1 if key in ("runs", "stream") else 1
        )
        verdict = f"{'met' if ratio >= factor else '**missed**'}: {ratio:.1f}×"
        rows.append([label, *(f.get(key) for f in figures.values()), f"{factor}× {peer}", verdict])
    for label, ms, limit in (
        ("Memory a worker, with its keeper, KiB", ours["worker"], 200),
        ("Post to line from `crux tail`, ms", supervising.tail_latency(scratch), 10),
    ):
        verdict = "met" if ms < limit else "**missed**"
        rows.append([label, ms, *[None] * (len(figures) - 1), f"under {limit}", verdict])
    table(["Measure", *figures, "Goal", "Result"], rows)


def detector(scratch):
    rows = list(detecting.awkward())
    rows.append(["A real stream: peak memory"])
    for size in (20e6, 200e6):
        detecting.write_stream(scratch / "stream", size)
        rows[-1].append(
            f"{size / 1e6:.0f} MB, {detecting.reading('cruxd', scratch / 'stream')[1]:.0f} MiB"
        )
    table(["Input", "Once", "Ten times"], rows)


def floods(scratch):
    from benchmarks.floods import measure

    table(*measure(scratch))


def readers(scratch):
    detecting.write_stream(stream := scratch / "stream", 200e6)
    peer = ["claude-agent-sdk", detecting.reading("sdk", stream)[0]]
    rows = [[*peer, *[None] * len(detecting.FLOODS)], *detecting.other_readers(stream)]
    table(["MB/s", "A real stream", *detecting.FLOODS], rows)


def soak(scratch):
    early, late = supervising.soak(scratch)
    table(
        ["After", "Memory, MiB", "Descriptors", "Zombies"],
        [["2,000 runs", *early], ["10,000 runs", *late]],
    )


def sandbox(scratch):
    from benchmarks.confining import measure

    table(*measure(scratch))


def scale(scratch):
    from benchmarks.scale import measure

    table(*measure(scratch))


def review(scratch):
    from benchmarks.reviewing import measure

    table(*measure(scratch))


def steering(scratch):
    from benchmarks.steering import measure

    table(["Measure", "ms"], measure(scratch))


def starts(scratch):
    from benchmarks.starting import measure

    table(*measure(scratch))


def forges(scratch):
    from benchmarks.forges import ALLOWANCE, measure

    rows = [(*row, f"{row[2] / ALLOWANCE:.1%}") for row in measure(scratch)]
    table(["100 open pull requests", "Requests", "Not 304", "Of GitHub's allowance"], rows)


def merging(scratch):
    from benchmarks.merging import measure

    table(*measure(scratch))


PARTS = {
    part.__name__: part
    for part in (
        peers,
        starts,
        detector,
        readers,
        floods,
        soak,
        forges,
        review,
        merging,
        steering,
        sandbox,
        scale,
    )
}

compileall.compile_dir(Path(cruxd.__file__).parent, quiet=1)  # as pip does for the peers
print(f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}\n")
for name in sys.argv[1:] or PARTS:
    # Not in /tmp, which may be held in memory and so make every fsync free.
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="cruxd-") as folder:
        PARTS[name](Path(folder))
