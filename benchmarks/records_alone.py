"""Only the writes and the processes that cruxd's promise needs, as a floor for its speed.

Each line of input is a worker's command. The run is committed to SQLite, gets a real run folder
and a real keeper, and has its outcome saved and then committed. There is no HTTP, event loop,
thread, queue, start gate or search index, and the worker's output is not read.
"""

import os
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cruxd.contract.outcome import Outcome
from cruxd.host.runs.folder import RunFolder, Spec, prepare
from cruxd.host.runs.starting import keeper

state, turn = Path.cwd(), threading.Lock()
db = sqlite3.connect("runs.db", isolation_level=None, check_same_thread=False)
db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (run, event)")


def commit(run, event):
    with turn:
        db.execute("INSERT INTO log VALUES (?, ?)", (run, event))


def supervise(argv):
    commit(run := os.urandom(6).hex(), "queued")
    launch = keeper.Launch(argv, os.environ, str(state), "The task.")
    with RunFolder(state, run) as folder:
        folder.lock(create=True)
        keeper.lay_out(folder, launch)
        folder.begin(Spec.now(run, None))
        keeper.start(folder, launch).wait()
        folder.save_outcome(Outcome(run=run, ending="reported"))
        commit(run, "ended")
        os.write(1, b"ended\n")
        folder.mark_delivered()


prepare(state)
with ThreadPoolExecutor(int(sys.argv[1])) as slots:
    for line in sys.stdin:
        slots.submit(supervise, line.split())
