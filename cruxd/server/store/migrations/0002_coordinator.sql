-- A change is a thread with gates. Its project, title and worktree are the thread's.
CREATE TABLE changes (
    item BIGINT PRIMARY KEY REFERENCES items,
    account BIGINT NOT NULL,
    slug TEXT NOT NULL,
    live BOOLEAN NOT NULL,               -- its thread is open
    role TEXT,
    ready BOOLEAN NOT NULL,
    head TEXT,                           -- these four are what its host last saw
    has_worktree BOOLEAN NOT NULL DEFAULT FALSE,
    unsaved TEXT,
    trouble TEXT,
    look_asked INTEGER NOT NULL DEFAULT 0, -- its host's looks are numbered: the last asked for,
    look_seen INTEGER NOT NULL DEFAULT 0,  -- the last answered,
    look_due INTEGER NOT NULL DEFAULT 0,   -- and the first that can know of the latest work
    touched_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    looked_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    reviewing TEXT,                      -- the commit that its last reviewer was given
    progress INTEGER NOT NULL DEFAULT 0, -- counts its claims, commits, checked tasks and evidence
    progress_at DOUBLE PRECISION NOT NULL,
    gates TEXT NOT NULL,                 -- JSON: the gate file as it was when the change was added
    tasks TEXT NOT NULL,                 -- JSON
    UNIQUE (account, slug)
);
CREATE INDEX changes_live ON changes (account, item) WHERE live;

CREATE TABLE claims (
    item BIGINT PRIMARY KEY REFERENCES changes,
    account BIGINT NOT NULL,
    agent TEXT NOT NULL,
    claimed_at DOUBLE PRECISION NOT NULL,
    heartbeat_at DOUBLE PRECISION NOT NULL,
    acknowledged BOOLEAN NOT NULL,
    turns INTEGER NOT NULL,              -- that have ended since it was assigned
    looping BOOLEAN NOT NULL,
    told INTEGER NOT NULL,               -- the change's progress when the agent last heard of it
    UNIQUE (account, agent)
);

CREATE TABLE evidence (
    id {serial},
    item BIGINT NOT NULL REFERENCES changes,
    record TEXT NOT NULL                 -- JSON
);
CREATE INDEX evidence_by_item ON evidence (item, id);

-- A revoked grant stays, expired, so that each lapse can be told from the one before.
CREATE TABLE grants (
    account BIGINT NOT NULL REFERENCES accounts,
    project TEXT NOT NULL,
    lead TEXT NOT NULL,
    spawn BOOLEAN NOT NULL,
    granted_at DOUBLE PRECISION NOT NULL,
    until DOUBLE PRECISION,
    PRIMARY KEY (account, project)
);

CREATE TABLE coordinator_ledger (
    account BIGINT NOT NULL,
    key TEXT NOT NULL,
    item BIGINT,
    at DOUBLE PRECISION NOT NULL,
    action TEXT NOT NULL,
    rule TEXT NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (account, key)
);
CREATE INDEX ledger_by_item ON coordinator_ledger (item, at);
