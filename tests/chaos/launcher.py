"""Runs the real command line with a fuse: at the chosen step, the process SIGKILLs itself.

This module is imported once, by a fork server, so that a restart costs no imports.
"""

import importlib
import itertools
import os
import pkgutil
import random
import signal
import subprocess
import sys
from dataclasses import dataclass

from pydantic import BaseModel

import cruxd
from cruxd.cli import main
from cruxd.cli.common import ondemand
from cruxd.contract import resuming
from cruxd.host.sandbox import runs
from cruxd.protocol import wire
from cruxd.server import api
from cruxd.server.store.database import Database
from cruxd.system.linux.processes import Process
from tests.chaos.sabotage import SABOTAGES

ondemand.ensure_daemon = lambda: False  # the test restarts each daemon itself, with a new fuse
runs._REVIVE = "pass"
resuming._AFTER_SIGNAL = resuming._AFTER_LOSS = (0.1, 0.2)


def _warm(model):
    for kind in model.__subclasses__():
        if kind.__module__.startswith("cruxd."):
            kind.model_rebuild()
        _warm(kind)


for _module in pkgutil.walk_packages(cruxd.__path__, "cruxd."):
    if not _module.name.endswith(("__main__", "mcp")):
        importlib.import_module(_module.name)
_warm(BaseModel)


@dataclass(frozen=True)
class Fuse:
    moment: str  # such as "after fsync"
    count: int


def _arm(role, fuse, ledger, rng):
    passes = itertools.count(1)

    def reach(moment):
        if fuse and moment == fuse.moment and next(passes) == fuse.count:
            ledger.killing(role, moment)
            os.kill(os.getpid(), signal.SIGKILL)

    def around(step, real):
        def call(*args, **options):
            reach(f"before {step}")
            result = real(*args, **options)
            reach(f"after {step}")
            return result

        return call

    os.fsync, os.fdatasync = around("fsync", os.fsync), around("fsync", os.fdatasync)
    os.rename, os.replace = around("rename", os.rename), around("rename", os.replace)
    os.link = around("link", os.link)
    Process.send = around("signal", Process.send)
    fork, transact = subprocess.Popen.__init__, Database.transact

    def fork_and_perhaps_kill(child, args, **options):
        fork(child, args, **options)
        if "keeper.sh" in args and rng.random() < 0.01:
            ledger.note(options["env"]["CRUX_ITEM"], "keeper-killed")
            ledger.killing("keeper", "after fork")
            os.kill(child.pid, signal.SIGKILL)

    async def commit(db, account, work, *, writes=True, **options):
        if not writes:
            return await transact(db, account, work, writes=False, **options)

        async def all_but_commit(tx):
            result = await work(tx)
            reach("before commit")
            return result

        result = await transact(db, account, all_but_commit, **options)
        reach("after commit")
        return result

    subprocess.Popen.__init__ = around("fork", fork_and_perhaps_kill)
    Database.transact = commit


def launch(role, args, env, cwd, log, fuse, ledger, seed, sabotage, version):
    wire.__version__ = api.__version__ = version
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    fd = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(fd, 1)
    os.dup2(fd, 2)
    if sabotage:
        SABOTAGES[sabotage]()
    _arm(role, fuse, ledger, random.Random(seed))
    sys.argv = ["cruxd", *map(str, args)]
    main()
