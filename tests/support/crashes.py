"""What the tests of recovery share: killing, and tampering with a command from outside."""

import subprocess
import sys

import psutil

from tests.support.world import script, until

_DIE_AT_THE_FORK = """
import os, subprocess
fork = subprocess.Popen.__init__
def die(child, args, **options):
    if {after} or "keeper.sh" not in args:
        fork(child, args, **options)
    if "keeper.sh" in args:
        os.kill(os.getpid(), 9)
subprocess.Popen.__init__ = die
"""
COUNT_STARTS = "open(home / 'starts', 'a').write('.')"


def tampered(world, code, *args):
    """Starts the real command line, once `code` has had its way with the interpreter."""
    command = [sys.executable, "-c", f"{code}\nfrom cruxd.cli import main\nmain()", *map(str, args)]
    world.children.append(child := subprocess.Popen(command, cwd=world.cwd, env=world.env))
    return child


def dying_at_the_fork(when):
    return _DIE_AT_THE_FORK.format(after=when == "after")


def offer_project(world):
    world.configure(projects={"web": {"repo": str(world.cwd)}}, limits={"max_workers": 0})


def queue(server, *lines, **fields):
    """Quicker than `spawn`. Returns the thread and the run."""
    return server.api("POST", "/api/runs", project="web", new=script(*lines), **fields)


def launched(world, *lines, server=None, **fields):
    """Queues a run, and waits until its worker is about to carry out the lines."""
    run = queue(server or world, "mark(f'pid-{item}', os.getpid())", *lines, **fields)
    return worker_of(world, run)


def worker_of(world, run):
    folder = world.state / "runs/open" / run["run"]
    worker = psutil.Process(int(world.marked(f"pid-{run['item']}")))
    return run | {"folder": folder, "worker": worker, "keeper": worker.parent()}


def foreground(world, *lines):
    brief = script("mark('run', os.environ['CRUX_RUN']); mark(f'pid-{item}', os.getpid())", *lines)
    supervisor = world.start("supervise", "--json", "--new", brief)
    return supervisor, worker_of(world, {"item": 1, "run": world.marked("run")})


def ended(server, run):
    """Its ending, cause and exit code, which its thread must show exactly once."""
    outcome = server.api("GET", f"/api/items/{run['item']}/outcome?wait=60")
    posts = server.api("GET", f"/api/items/{run['item']}")["activities"]
    endings = ("reported", "died", "unreadable", "cancelled")
    assert [post["type"] for post in posts if post["type"] in endings] == [outcome["ending"]]
    return outcome["ending"], outcome["cause"], outcome["exit_code"]


def kill_daemon(world):
    daemon = world.daemon()
    psutil.Process(daemon.pid).kill()
    until(lambda: not daemon.alive())


def all_gone(world, *runs):
    until(lambda: not any(world.processes(run["run"]) for run in runs))
