"""Fills a SQLite store with the history of a busy account: a new thread every five minutes.

Each has ten events, on average, and a run. One in ten had a need, and one in twenty was a change.
Thread 1 has a tenth of all events. The words of their texts follow Zipf's law.
"""

import random
import sqlite3
import time
from contextlib import closing
from itertools import accumulate

from cruxd.server.store import sqlite_file
from cruxd.server.threads import search

_FILL = """
BEGIN;
INSERT INTO accounts VALUES (1, 'default', 240, FALSE, FALSE, '[]');
INSERT INTO items (account, project, state, line, filed, branch, created_at, updated_at, text)
SELECT 1, iif(n % 3 = 1, 'web', 'p' || (n % 50)), iif(n % 17, 'done', 'dropped'), text, FALSE,
    'crux/' || n, at, at, text
FROM (SELECT *, {now} - ({threads} + 1 - n) * 300 AS at FROM texts);
INSERT INTO events (account, project, item, topic, type, actor, at, text)
SELECT 1, iif(key = 9, 'web', project), iif(key = 9, 1, items.id), iif(key, 'activities', 'items'),
    iif(key, 'note', 'pushed'), 'user', created_at + key, text
FROM items CROSS JOIN json_each('[0,0,0,0,0,0,0,0,0,0]');
INSERT INTO runs (id, account, project, item, kind, actor, state, priority, unattended, resumes,
    in_place, options, host, created_at, started_at, ended_at, ending, cost_usd, outcome, brief,
    report)
SELECT printf('%012x', id), 1, project, id, 'worker', 'worker-' || id, 'ended', 2, id % 2, 0, FALSE,
    '{{}}', 'aaaaaaaaaaaa', created_at, created_at, created_at + 60, 'reported', 0.1,
    json_object('run', printf('%012x', id), 'ending', 'reported'), text, text
FROM items;
INSERT INTO needs (account, item, kind, actor, state, at, question)
SELECT 1, id, 'decide', 'user', 'closed', created_at, text FROM items WHERE id % 10 = 0;
INSERT INTO pushes (account, item, at, title, body) SELECT 1, item, at, kind, question FROM needs;
INSERT INTO changes (item, account, slug, live, ready, progress_at, gates, tasks)
SELECT id, 1, 'old-' || id, FALSE, TRUE, created_at, '[]', '[]' FROM items WHERE id % 20 = 0;
INSERT INTO evidence (item, record) SELECT item, '{{}}' FROM changes;
INSERT INTO coordinator_ledger SELECT 1, slug, item, progress_at, '', '', '' FROM changes;
INSERT INTO words SELECT 1, n, key, TRUE FROM texts CROSS JOIN json_each(words);
INSERT INTO projects (account, slug) SELECT DISTINCT 1, project FROM items;
COMMIT;
"""
_LEAVE_OPEN = """
BEGIN;
UPDATE items SET state = 'idle' WHERE id % 20 > 0 AND id % 2 AND id <= 2 * {idle};
CREATE TEMP TABLE waiting AS
SELECT * FROM items WHERE id % 20 > 0 AND id % 2 = 0 ORDER BY id DESC LIMIT 2 * {waiting};
INSERT INTO needs (account, item, kind, actor, state, at, question)
SELECT 1, id, 'decide', 'user', 'open', created_at, text FROM waiting WHERE rowid % 2;
INSERT INTO runs (id, account, project, item, kind, actor, state, priority, unattended, resumes,
    in_place, options, pinned, created_at, brief)
SELECT printf('f%011x', id), 1, project, id, 'worker', 'worker-' || id, 'queued', 2, FALSE, 0,
    FALSE, '{{}}', 'aaaaaaaaaaaa', created_at, text
FROM waiting WHERE rowid % 2 = 0;
UPDATE items SET state = iif(waiting.rowid % 2, 'blocked', 'working')
FROM waiting WHERE waiting.id = items.id;
UPDATE projects SET open = (
    SELECT count(*) FROM items
    WHERE account = 1 AND project = slug AND state NOT IN ('done', 'dropped')
);
COMMIT;
"""


def fill(path, threads):
    """All of them closed. Every text has the word "the", and that of thread 1 "needle" too."""
    sqlite_file.migrate(path, sqlite_file.SCRIPTS)
    chance = random.Random(1)
    vocabulary = [f"w{rank}x" for rank in range(1, 20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, 20_000)))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("PRAGMA cache_size=-400000; CREATE TEMP TABLE texts (n, text, words)")
        for n in range(1, threads + 1):
            drawn = chance.choices(vocabulary, cum_weights=weights, k=20)
            text = " ".join(["the", *drawn, *["needle"] * (n == 1)])
            words = search.as_keys(search.words(text))
            db.execute("INSERT INTO texts VALUES (?, ?, ?)", (n, text, words))
        db.executescript(_FILL.format(now=time.time(), threads=threads))


def add_gone_host(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO hosts (account, id, name, seen_at) VALUES (1, 'c', 'gone', 0)")


def leave_open(path, idle, waiting):
    """Opens the oldest threads. Of the newest, `waiting` get a need, and as many a queued run."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript(_LEAVE_OPEN.format(idle=idle, waiting=waiting))
