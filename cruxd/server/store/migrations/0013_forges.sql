-- A thread has a row once a human or the configuration has asked for its pull request.
CREATE TABLE pulls (
    item BIGINT PRIMARY KEY REFERENCES items,
    account BIGINT NOT NULL,
    project TEXT NOT NULL,
    host TEXT NOT NULL,
    live BOOLEAN NOT NULL,               -- it is being opened, or is followed
    record TEXT NOT NULL                 -- JSON: a Record of server/forges/rules.py
);
CREATE INDEX pulls_live ON pulls (account, item) WHERE live;

-- An issue that became a thread, or whose label was found wanting at the time `stamp`.
CREATE TABLE issues (
    id {serial},
    account BIGINT NOT NULL,
    url TEXT NOT NULL,
    number BIGINT NOT NULL,
    stamp TEXT,
    status TEXT NOT NULL,                -- taken, or why it was not
    item BIGINT REFERENCES items,
    project TEXT NOT NULL,
    run TEXT,
    errand TEXT NOT NULL                 -- the errand that read it
);
CREATE INDEX issues_by_url ON issues (account, url, id);
CREATE INDEX issues_by_item ON issues (item);

-- A host has a row for each project whose forge it must look at.
CREATE TABLE forge_polls (
    account BIGINT NOT NULL,
    host TEXT NOT NULL,
    project TEXT NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    errand TEXT,                         -- the look that is under way
    trouble TEXT,
    alerted BOOLEAN NOT NULL,            -- the owner has been told of the trouble
    PRIMARY KEY (account, host, project)
);
