-- A reactor is a feature that acts on the endings of the threads that it follows.
CREATE TABLE followers (
    item BIGINT NOT NULL REFERENCES items,
    reactor TEXT NOT NULL,
    PRIMARY KEY (item, reactor)
);
INSERT INTO followers (item, reactor) SELECT item, 'changes' FROM changes;

-- Each row is an ending that a reactor has yet to act on. Acting on it deletes the row.
CREATE TABLE reactions (
    id {serial},
    account BIGINT NOT NULL,
    reactor TEXT NOT NULL,
    item BIGINT NOT NULL,
    run TEXT NOT NULL
);
CREATE INDEX reactions_due ON reactions (account, reactor, item);
