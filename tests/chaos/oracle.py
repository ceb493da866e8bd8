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
    project: str  # `boxed` has the sandbox, and `slow` and `stuck` have git filters that hang
    timeout: float  # if it is set, the run would never end by itself
    flood: str
    relapses: int  # how many of its resumes crash too

    @classmethod
    def draw(cls, rng, sandboxed, cramped):
        act = rng.choices(["report", "nothing", "error", "cut"], [6, 2, 1, 1])[0]
        odds = {"cancel": 0.12, "kill keeper": 0.05, "kill service": 0.03, "suspend keeper": 0.01}
        foreground = rng.random() < 0.04
        meddling = [what for what, chance in odds.items() if rng.random() < chance]
        seconds = rng.choice([0.1, 0.3] if meddling or foreground else [0, 0, 0.02, 0.2])
        if "cancel" in meddling and rng.random() < 0.5:
            seconds = 3600  # so a cancel that is lost shows as a run that never ends
        usual = "boxed" if rng.random() < sandboxed else "web"
        project = usual if foreground else rng.choices([usual, "slow", "stuck"], [200, 1, 1])[0]
        timeout = 0
        if project == "stuck" or rng.random() < (0.2 if foreground else 0.02):
            seconds, timeout = 3600, rng.choice([0.5, 1, 2])
        if seconds == 3600 and rng.random() < 0.3:
            meddling.insert(0, "suspend worker")
        if foreground and rng.random() < 0.15:
            meddling.insert(0, "suspend supervisor")
        failures = [rng.randint(1, 125), rng.randint(1, 125), 137]
        flood = rng.choices(["no", "lines", "objects", "stderr"], [400, 1, 1, 1])[0]
        return cls(
            act=act,
            seconds=seconds,
            status=rng.choice([0] * (1 if act in ("nothing", "error") else 12) + failures),
            litter=rng.random() < 0.05,
            words=f"words-{rng.getrandbits(64):x}",
            foreground=foreground,
            meddling=tuple((rng.choice([0, 0.05, 0.3]) * rng.random(), what) for what in meddling),
            seed=rng.random(),
            project=project,
            timeout=timeout,
            flood="no" if cramped else flood,  # On a full disk, a flood would cost it its report.
            relapses=rng.choice([0, 0, 1, 2]),
        )

    def brief(self):
        line = f"{self.act} {self.seconds} {self.status} {self.litter:d} {self.flood}"
        return f"Act.\n>>> {line} {self.relapses} {self.words}\n"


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
    if plan.timeout:
        endings |= {("died", "timeout", s) for s in (143, 137, *(unseen if started else [None]))}
    if not started and "disk-full" in story:
        endings |= {("died", "launch", status) for status in (None, 125, 126)}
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


def faults_of_resumes(plan, lines, outcome, later):
    """`later` has the run and the ending of each run that followed the first on its thread."""
    resumed = [line.split()[1] for line in lines if line.startswith("resumed")]
    if len(resumed) > len(set(resumed)):
        yield "a resume started twice"
    if set(resumed) - {run for run, _ in later}:
        yield "lost: a resume ran, and has no ending"
    cause, told = outcome["cause"], [ending for _, ending in later]
    crashed = cause == "lost" or (outcome["exit_code"] == 137 and cause in ("silent", "exit"))
    due = crashed and not (plan.foreground or outcome["cancel"])
    true = (["died"] * plan.relapses + ["reported"])[:2] * due
    # A cancel that came late may have stopped any of the resumes, or kept the next from starting.
    stoppable = any(line.endswith("cancel") for line in lines) or plan.timeout
    cut_short = stoppable and told[:-1] == true[: len(told) - 1] and len(told) <= len(true)
    if told != true and not (cut_short and told):
        yield f"wrong resumes: {told}, where the truth is {true}"
    if due != ("will be resumed" in outcome["note"]):
        yield "wrong word of a resume in the note"
