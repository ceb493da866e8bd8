"""The goals for speed, each judged from the figures that the parts of one run have returned."""

from typing import NamedTuple

from benchmarks.side_by_side import FILES, MANY_FILES
from benchmarks.tables import shown

HEADER = ["Measure", "cruxd", "Beside", "Goal", "Result"]


class Verdict(NamedTuple):
    ours: float | str
    beside: str
    met: bool
    margin: str = ""


def _lower(part, key, peer, factor):
    """The goal of a figure that is `factor` times lower than the peer's."""

    def judge(figures):
        ours, theirs = figures[part]["cruxd"][key], figures[part][peer][key]
        ratio = theirs / ours
        return Verdict(ours, _beside(figures[part], key, peer), ratio >= factor, f"{ratio:.1f}×")

    return judge


def _beside(contenders, key, peer):
    names = (peer, "claude -p", "durable floor", "records alone")
    found = {name: contenders.get(name, {}).get(key) for name in names}
    return "; ".join(f"{name} {shown(figure)}" for name, figure in found.items() if figure)


def _first_request(figures):
    ours, theirs, floor = (
        figures["claude"][name]["start"] for name in ("cruxd", "claude --bg", "claude -p")
    )
    beside, added = _beside(figures["claude"], "start", "claude --bg"), ours - floor
    margin = f"adds {added:.0f} to its {theirs - floor:.0f}"
    return Verdict(ours, beside, added <= (theirs - floor) / 3, margin)


def _many_files(figures):
    few, many = (figures["claude"][n]["start"] for n in ("cruxd", f"cruxd, {MANY_FILES:,} files"))
    return Verdict(many, f"{shown(few)} at {FILES:,}", many <= 2 * few, f"{many / few:.1f}×")


def _kills(figures):
    ours, theirs = figures["claude"]["cruxd"], figures["claude"]["claude --bg"]
    words = "{reports} in {recovery:.1f} s".format
    met = ours["reports"] == 3 and ours["recovery"] <= 6
    return Verdict(words(**ours), f"claude --bg {words(**theirs)}", met)


def _merging(figures):
    return Verdict(figures["merging"], "floor 1", figures["merging"] <= 1.5)


def _throughput(figures):
    peers = figures["peers"]
    ratio = peers["cruxd"]["runs"] / peers["supervisord"]["runs"]
    beside = _beside(peers, "runs", "supervisord")
    return Verdict(peers["cruxd"]["runs"], beside, ratio >= 2, f"{ratio:.1f}×")


def _exit(figures):
    peers = figures["peers"]
    ratio = peers["cruxd"]["exit"] / peers["durable floor"]["exit"]
    return Verdict(
        peers["cruxd"]["exit"], _beside(peers, "exit", "circus"), ratio <= 2, f"{ratio:.1f}×"
    )


def _readers(figures):
    speeds = dict(figures["readers"])
    peer = speeds.pop("claude-agent-sdk")
    slowest = min(speeds, key=speeds.get)
    ours, ratio = f"{shown(speeds[slowest])} ({slowest})", speeds[slowest] / peer
    return Verdict(ours, f"claude-agent-sdk {shown(peer)}", ratio >= 10, f"{ratio:.1f}×")


def _floods(figures):
    speed, name = figures["floods"]
    return Verdict(f"{shown(speed)} ({name})", "", speed >= 50)


def _scale(figures):
    """The worst is the one that comes nearest to breaking both bounds."""
    name, small, large = max(figures["scale"], key=lambda t: min(t[2] / t[1] / 2, t[2] / 20))
    met = large <= 2 * small or large < 20
    return Verdict(
        f"{shown(large)} ({name})", f"{shown(small)} at 1,000", met, f"{large / small:.1f}×"
    )


GOALS = (
    ("`spawn` to the first API request, ms", "Add a third of what it adds", _first_request),
    (f"The same at {MANY_FILES:,} files, ms", "At most 2×", _many_files),
    ("Last API reply to the outcome, ms", "4× as quick", _lower("claude", "end", "claude --bg", 4)),
    ("Idle memory, MiB", "3× less", _lower("claude", "memory", "claude --bg", 3)),
    ("Reports after three workers are killed", "3 in 6 s", _kills),
    ("Merging 8 branches, in runs of the tests", "At most 1.5", _merging),
    ("Trivial runs a second", "2× as many", _throughput),
    ("Spawn by API to running, ms", "2× as quick", _lower("peers", "start", "supervisord", 2)),
    ("Worker exit to waiting client, ms", "Within 2× of the floor", _exit),
    ("`ps` with 200 workers, ms", "2.5× as quick", _lower("peers", "ps", "supervisord", 2.5)),
    (
        "CPU beside 200 quiet workers, ms a minute",
        "10× less",
        _lower("peers", "cpu", "supervisord", 10),
    ),
    ("Finding the result: the slowest reader, MB/s", "10× as quick", _readers),
    ("The slowest shape of output, MB/s", "At least 50", _floods),
    (
        "The worst list, search, page or tick at 100,000 threads, ms",
        "At most 2×, or under 20 ms",
        _scale,
    ),
)


def rows(figures):
    """`figures` holds what each part returned, by its name. A part that failed is absent."""
    for measure, goal, judge in GOALS:
        try:
            ours, beside, met, margin = judge(figures)
        except KeyError:
            yield [measure, None, None, goal, "not measured"]
        else:
            result = ("met" if met else "**missed**") + f": {margin}" * bool(margin)
            yield [measure, ours, beside, goal, result]
