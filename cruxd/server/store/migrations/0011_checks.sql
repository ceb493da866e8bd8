-- Every thread with a branch has a row here, whether or not it is a change.
CREATE TABLE checks (
    item BIGINT PRIMARY KEY REFERENCES items,
    account BIGINT NOT NULL,
    stage TEXT,                          -- due, testing, reviewing or fixing; null once settled
    errand TEXT,                         -- the check that its host is working on
    reviewing TEXT,                      -- the commit that its last reviewer was given
    watched BOOLEAN NOT NULL,            -- its host is asked now and then how the branch stands
    unmerged BOOLEAN NOT NULL,
    facts TEXT NOT NULL DEFAULT '{}'     -- JSON
);
CREATE INDEX checks_watched ON checks (account, item) WHERE watched;
CREATE INDEX checks_unmerged ON checks (account, item) WHERE unmerged;
INSERT INTO checks (item, account, reviewing, watched, unmerged)
SELECT id, items.account, reviewing, TRUE, merged IS NULL
FROM items LEFT JOIN changes ON changes.item = id WHERE branch IS NOT NULL;
ALTER TABLE changes DROP COLUMN reviewing;

-- Evidence may now belong to any thread. SQLite cannot alter a reference, so the table is remade.
CREATE TABLE evidence_of_changes AS SELECT * FROM evidence;
DROP TABLE evidence;
CREATE TABLE evidence (
    id {serial},
    item BIGINT NOT NULL REFERENCES items,
    record TEXT NOT NULL                 -- JSON
);
INSERT INTO evidence (item, record) SELECT item, record FROM evidence_of_changes ORDER BY id;
DROP TABLE evidence_of_changes;
CREATE INDEX evidence_by_item ON evidence (item, id);

-- The tests gate has another errand now, and the coordinator sends that in place of this one.
DELETE FROM errands WHERE task = 'try_gate' AND details LIKE '%"gate":"tests"%';

CREATE TABLE merges (
    seq {serial},
    account BIGINT NOT NULL,
    id TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    done BOOLEAN NOT NULL,
    job TEXT NOT NULL,                   -- JSON
    UNIQUE (account, id)
);
CREATE INDEX merges_open ON merges (account, seq) WHERE NOT done;
CREATE INDEX merges_by_account ON merges (account, seq);

CREATE INDEX needs_of_checks ON needs (run) WHERE actor = 'checks';
