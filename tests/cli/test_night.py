"""A whole night, and the start gate, through the real CLI and daemon."""

import json
import signal

import pytest

from tests.support.real_claude import bash
from tests.support.receiver import Receiver
from tests.support.repos import git, make_repo
from tests.support.world import AGENT, until

# Each turn costs 25 cents, and a result gives the whole conversation's cost, as claude's does.
NIGHT = """
import fcntl

def log(event):
    with open(home / "log", "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(event, item, session, file=file)
        file.seek(0)
        return [line.split() for line in file if line.startswith("start")]

starts = log("start")
cost = 0.25 * sum(start[2] == session for start in starts)
if len(starts) > 4:
    until("daemon-killed")
if len(starts) == 11:
    mark("limit", int(time.time()) + 4)
if len(starts) >= 11:
    until("limit")
    if time.time() < (reset := int((home / "limit").read_text())):
        Path("half.txt").write_text(item)
        log("limited")
        fail(f"Claude AI usage limit reached|{reset}", total_cost_usd=cost)
Path(f"task-{item}.txt").write_text(brief)
sh("git add -A && git commit -qm Work")
log("done")
report(f"Finished {item}.", total_cost_usd=cost)
"""


@pytest.fixture
def phone(world):
    with Receiver() as receiver:
        world.configure(push={"urls": [receiver.url("phone")]})
        yield lambda: [push["message"] for push in receiver.got("phone")]


def test_twenty_tasks_in_five_repos_outlast_a_usage_limit_and_a_killed_daemon(world, phone):
    (world.home / "night.py").write_text(NIGHT)
    world.configure(
        worker={"command": [*AGENT, world.home / "night.py"]},
        limits={"max_workers": 4, "failure_streak": 3},
    )
    (briefs := world.home / "briefs").mkdir()
    for name in "abcd":
        (briefs / f"{name}.md").write_text(f"Task {name}.")
    repos = {}
    for number in range(5):
        repo = make_repo(world.home / f"repo {number}")
        repos |= {run["item"]: repo for run in world.json("spawn", "--from", briefs, cwd=repo)}

    def log():
        return [line.split() for line in (world.home / "log").read_text().splitlines()]

    until(lambda: (world.home / "log").exists() and len(log()) == 12)
    world.daemon().send(signal.SIGKILL)
    (world.home / "daemon-killed").touch()
    until(lambda: world.json("ps") == [], 150)

    events = [event for event, *_ in log()]
    at_once = [2 * events[:n].count("start") - n for n in range(len(events))]
    limited = [item for event, item, _ in log() if event == "limited"]
    assert max(at_once) == 4
    assert 1 <= len(limited) <= 4
    assert events.count("start") == 20 + len(limited)
    assert len({session for *_, session in log()}) == 20
    for item, repo in repos.items():
        files = git(repo, "diff", "--name-only", "main", f"crux/{item}").split()
        assert files == ["half.txt"] * (str(item) in limited) + [f"task-{item}.txt"]

    page = world.json("digest", "--push")
    assert [row["branch"] for row in page["reported"]] == [f"crux/{n}" for n in range(1, 21)]
    assert page["spend"]["usd"] == 0.25 * events.count("start")
    until(lambda: page["summary"] in phone())
    incident, _ = phone()
    assert "usage limit" in incident


def test_a_report_that_quotes_a_limit_or_a_401_pauses_nothing(world, phone):
    world.configure(limits={"max_workers": 1, "failure_streak": 1})
    quote = 'Handled `API Error: 401` and "You\'ve hit your limit": usage limit reached|4102444800'
    first, second = world.spawn(f"report({quote!r})"), world.spawn("report()")
    assert (world.wait(first)["report"], world.wait(second)["ending"]) == (quote, "reported")
    summary = world.json("digest", "--push")["summary"]
    assert until(phone) == [summary]


def test_a_pause_outlasts_a_restart_and_a_foreground_run_is_only_warned(world):
    assert "Paused on" in world.crux("pause").stdout
    item = world.spawn()
    daemon = world.daemon()
    daemon.send(signal.SIGKILL)
    until(lambda: not daemon.alive())
    assert "waiting: paused" in world.crux("ps").stdout
    assert "gate is closed" in world.crux("supervise", "--new", "Now.").stderr
    assert "No such host" in world.refused("pause", "--host", "elsewhere")
    assert world.endings(item) == []
    world.crux("unpause")
    assert world.wait(item)["ending"] == "reported"


def test_the_digest_reads_as_one_page_of_plain_text(world):
    make_repo(world.cwd)
    asks = world.spawn("crux('need', '--item', item, '--kind', 'decide', 'Red?')", "report()")
    dies = world.spawn("open('half', 'w').write('x\\n')", "fail('API Error: 500')")
    reports = world.spawn("report('[bold]Fixed[/bold] :bug: \\x1b[31mit')")
    for item in (asks, dies, reports):
        world.wait(item)
    page = world.crux("digest", "--since", "1h").stdout
    assert "1 waiting on you, 1 died, 1 reported; $0.03 spent." in page.splitlines()[0]
    for part in ("(decide) Red?", "API Error: 500", "crux/2 · 1 file, +1 -0", "spawn 2 --resume"):
        assert part in page
    assert "[bold]Fixed[/bold] :bug: it" in page and "\x1b" not in page


def test_with_the_real_claude_a_budget_caps_one_run_and_each_call_is_charged_once(world, mock):
    def run(steps, *args):
        mock.load(steps)
        return world.wait(world.json("spawn", *args)["item"])

    call = bash("echo hi")
    first = run([call] * 4 + [{"text": "Five calls."}], "--new", "Go.", "--model", "sonnet")
    assert "sonnet" in json.dumps(mock.requests[-1]["body"]["model"])
    price, again = first["cost_usd"] / 5, (1, "--resume", "--model", "sonnet")
    capped = run([call], *again, "--budget", price * 2.5)
    assert (capped["cause"], mock.served) == ("limit", 3)
    assert run([{"status": 500, "error": ("api_error", "no")}], *again)["cost_usd"] == 0
    last = run([{"text": "One call."}], *again)
    assert (last["cost_usd"], last["total_cost_usd"]) == pytest.approx((price, price * 9))
    assert world.json("digest")["spend"]["usd"] == pytest.approx(price * 9)
