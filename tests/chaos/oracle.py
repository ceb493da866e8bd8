"""What each run is to do, and which outcomes are true of what it did. It uses nothing of cruxd."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    act: str  # what it prints: report, error, cut or nothing
    seconds: float
    status: int
    litter: bool  # it leaves a detached child
    words: str
    foreground: bool
    meddling: tuple  # each a delay, and what is then done
    seed: float

    @classmethod
    def draw(cls, rng):
        act = rng.choices(["report", "nothing", "error", "cut"], [6, 2, 1, 1])[0]
        odds = {"cancel": 0.12, "kill keeper": 0.05, "kill service": 0.03}
        foreground = rng.random() < 0.04
        meddling = [what for what, chance in odds.items() if rng.random() < chance]
        seconds = rng.choice([0.1, 0.3] if meddling or foreground else [0, 0, 0.02, 0.2])
        if "cancel" in meddling and rng.random() < 0.5:
            seconds = 3600  # so a cancel that is lost shows as a run that never ends
        failures = [rng.randint(1, 125), rng.randint(1, 125), 137]
        return cls(
            act=act,
            seconds=seconds,
            status=rng.choice([0] * (1 if act in ("nothing", "error") else 12) + failures),
            litter=rng.random() < 0.05,
            words=f"words-{rng.getrandbits(64):x}",
            foreground=foreground,
            meddling=tuple((rng.choice([0, 0.05, 0.3]) * rng.random(), what) for what in meddling),
            seed=rng.random(),
        )

    def brief(self):
        return f"Act.\n>>> {self.act} {self.seconds} {self.status} {self.litter:d} {self.words}\n"


def _by_itself(act, status):
    """The ending of a worker that nobody stopped. Its status is None if no keeper saw it."""
    if act == "error":
        return "died", "error"
    if act == "nothing":
        return "died", "lost" if status is None else "silent"
    return ("died", "exit") if status else ({"report": "reported", "cut": "unreadable"}[act], None)


def _when_stopped(act):
    return ("cancelled", None) if act == "nothing" else _by_itself(act, 0)


def true_outcomes(plan, story):
    """Every (ending, cause, exit code) that fits. There are several only after a true race."""
    cancelled, started = "cancel" in story, "started" in story
    unseen = [None] if "keeper-killed" in story else []
    if "finished" in story:
        statuses = [plan.status, *unseen]
        endings = {(*_by_itself(plan.act, status), status) for status in statuses}
        if cancelled:  # it may have been signalled in its last moment
            endings |= {(*_when_stopped(plan.act), status) for status in statuses}
        return endings
    endings = set()
    if cancelled:
        statuses = [143, 137, *(unseen if started else [None])]
        endings |= {("cancelled", None, status) for status in statuses}
        if "acting" in story:
            endings |= {(*_when_stopped(plan.act), status) for status in statuses}
    if not started and "supervisor-gone" in story:
        endings.add(("died", "launch", None))
    return endings


def faults(plan, lines, outcome):
    story = [line.split()[0] for line in lines]
    if story.count("started") > 1:
        yield "started twice"
    told = outcome["ending"], outcome["cause"], outcome["exit_code"]
    if told not in (true := true_outcomes(plan, story)):
        yield f"wrong outcome: {told}, where the truth is {true or 'that it had not ended'}"
    words = plan.words if plan.act in ("report", "cut") else None
    if "finished" in story and words and outcome["report"] != words:
        yield f"wrong report: {outcome['report']!r}"
    if outcome["push"] != (outcome["ending"] == "died"):
        yield "wrong push"
