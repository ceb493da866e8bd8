-- Times are seconds since the epoch, on the database's clock. Long texts come last in their
-- tables, so that reading the other columns never has to walk past them.

CREATE TABLE accounts (
    id {serial},
    name TEXT NOT NULL UNIQUE,
    silence_minutes INTEGER NOT NULL,
    silence_reap BOOLEAN NOT NULL,
    silence_notify BOOLEAN NOT NULL,
    push_urls TEXT NOT NULL
);

CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    account BIGINT NOT NULL REFERENCES accounts,
    role TEXT NOT NULL,
    actor TEXT,
    project TEXT,
    created_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE projects (
    account BIGINT NOT NULL REFERENCES accounts,
    slug TEXT NOT NULL,
    PRIMARY KEY (account, slug)
);

CREATE TABLE items (
    id {serial},
    account BIGINT NOT NULL REFERENCES accounts,
    project TEXT NOT NULL,
    state TEXT NOT NULL,
    title TEXT,
    status TEXT,
    line TEXT NOT NULL,                  -- the start of the text, for rows
    filed BOOLEAN NOT NULL,              -- a lead put it in this project
    spawns INTEGER NOT NULL DEFAULT 0,   -- by agents, since a human last spoke
    host TEXT,                           -- these four describe its worktree
    workdir TEXT,
    branch TEXT,
    base TEXT,
    merged TEXT,                         -- the last commit of its branch that was merged
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX items_by_account ON items (account, id);
CREATE INDEX items_by_project ON items (account, project, id);
CREATE INDEX items_by_state ON items (account, state, id);
CREATE INDEX items_open ON items (account, id) WHERE state NOT IN ('done', 'dropped');
CREATE INDEX items_open_by_project ON items (account, project, id)
    WHERE state NOT IN ('done', 'dropped');

-- A thread's activities, the tail and every agent's inbox are all views of this one table.
CREATE TABLE events (
    id {serial},
    account BIGINT NOT NULL,
    project TEXT NOT NULL,
    item BIGINT,
    topic TEXT NOT NULL,
    type TEXT NOT NULL,
    actor TEXT NOT NULL,
    recipient TEXT,                      -- set on a message to one agent
    run TEXT,
    at DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX events_by_account ON events (account, id);
CREATE INDEX events_by_project ON events (account, project, id);
CREATE INDEX events_by_item ON events (item, id);
CREATE INDEX events_by_recipient ON events (account, recipient, id) WHERE recipient IS NOT NULL;
CREATE UNIQUE INDEX one_ending_per_run ON events (run)
    WHERE type IN ('reported', 'died', 'unreadable', 'cancelled');

CREATE TABLE needs (
    id {serial},
    account BIGINT NOT NULL,
    item BIGINT NOT NULL REFERENCES items,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    run TEXT,
    state TEXT NOT NULL,                 -- open, resuming (the asker has yet to hear), closed
    at DOUBLE PRECISION NOT NULL,
    answered_by TEXT,
    question TEXT NOT NULL,
    answer TEXT
);
CREATE INDEX needs_by_item ON needs (item, id) WHERE state <> 'closed';
CREATE INDEX needs_open ON needs (account, id) WHERE state = 'open';

CREATE TABLE runs (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    account BIGINT NOT NULL,
    project TEXT NOT NULL,
    item BIGINT REFERENCES items,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,                 -- the byline of its posts; for a turn, the agent's name
    state TEXT NOT NULL,                 -- queued, starting (handed out), running, ended
    priority INTEGER NOT NULL,           -- the lowest goes first
    unattended BOOLEAN NOT NULL,
    foreground BOOLEAN NOT NULL DEFAULT FALSE,
    after_item BIGINT,                   -- cleared once that thread has reported
    resume_run TEXT,
    resumes INTEGER NOT NULL,            -- after quota, in a row
    inbox_to BIGINT,                     -- the last event that a turn was told of
    in_place BOOLEAN NOT NULL,
    checkout TEXT,
    options TEXT NOT NULL,
    pinned TEXT,                         -- the only host that may take it
    host TEXT,
    held BOOLEAN NOT NULL DEFAULT FALSE, -- its host has yet to deliver an outcome
    token_hash TEXT,
    pid BIGINT,
    session_id TEXT,
    cancel TEXT,
    flagged BOOLEAN NOT NULL DEFAULT FALSE,
    created_at DOUBLE PRECISION NOT NULL,
    started_at DOUBLE PRECISION,
    heard_at DOUBLE PRECISION,
    ended_at DOUBLE PRECISION,
    ending TEXT,
    cost_usd DOUBLE PRECISION,
    total_cost_usd DOUBLE PRECISION,
    outcome TEXT,                        -- JSON, less the report
    brief TEXT NOT NULL,
    report TEXT
);
CREATE UNIQUE INDEX one_open_run_per_thread ON runs (item) WHERE state <> 'ended';
CREATE UNIQUE INDEX one_turn_per_agent ON runs (account, actor)
    WHERE state <> 'ended' AND kind IN ('lead', 'crew');
CREATE UNIQUE INDEX one_run_per_checkout ON runs (account, host, checkout)
    WHERE held AND checkout IS NOT NULL;
CREATE UNIQUE INDEX runs_by_token ON runs (token_hash) WHERE token_hash IS NOT NULL;
CREATE INDEX runs_by_item ON runs (item, seq);
CREATE INDEX runs_by_agent ON runs (account, actor, seq) WHERE kind IN ('lead', 'crew');
CREATE INDEX runs_open ON runs (account, seq) WHERE state <> 'ended';
CREATE INDEX runs_queued ON runs (account, project, priority, seq) WHERE state = 'queued';
CREATE INDEX runs_waiting ON runs (after_item) WHERE after_item IS NOT NULL;
CREATE INDEX runs_held ON runs (account, host) WHERE held;
-- With `held` it covers its query. Without, SQLite would as soon walk all of runs_by_start.
CREATE INDEX runs_held_by_project ON runs (account, project, held) WHERE held;
CREATE INDEX runs_by_start ON runs (account, project, started_at);
CREATE INDEX runs_by_end ON runs (account, ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE hosts (
    account BIGINT NOT NULL REFERENCES accounts,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    turn BIGINT NOT NULL DEFAULT 0,
    seen_at DOUBLE PRECISION NOT NULL,
    gate TEXT NOT NULL DEFAULT '{}',
    offer TEXT,
    PRIMARY KEY (account, id)
);

CREATE TABLE offers (
    account BIGINT NOT NULL,
    host TEXT NOT NULL,
    project TEXT NOT NULL,
    checkout TEXT,
    PRIMARY KEY (account, host, project)
);

CREATE TABLE errands (
    id TEXT NOT NULL,
    account BIGINT NOT NULL,
    host TEXT NOT NULL,
    task TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    details TEXT NOT NULL,
    reply TEXT,
    PRIMARY KEY (account, id)
);
CREATE INDEX errands_by_host ON errands (account, host) WHERE reply IS NULL;

CREATE TABLE agents (
    account BIGINT NOT NULL REFERENCES accounts,
    name TEXT NOT NULL,
    project TEXT NOT NULL,
    kind TEXT NOT NULL,                  -- lead or crew
    role TEXT,
    model TEXT,
    native BOOLEAN NOT NULL,             -- cruxd runs its turns
    host TEXT,
    item BIGINT,                         -- the thread that its turns work on
    inbox_at BIGINT NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    retry_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    PRIMARY KEY (account, name)
);

CREATE TABLE presence (
    account BIGINT NOT NULL,
    project TEXT NOT NULL,               -- empty for a tail on every project
    actor TEXT NOT NULL,
    host TEXT,
    seen_at DOUBLE PRECISION NOT NULL,
    until DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (account, project, actor)
);

CREATE TABLE pushes (
    id {serial},
    account BIGINT NOT NULL,
    item BIGINT,
    at DOUBLE PRECISION NOT NULL,
    due_at DOUBLE PRECISION,             -- null once every target has it
    attempts INTEGER NOT NULL DEFAULT 0,
    reached TEXT NOT NULL DEFAULT '[]',  -- digests of the targets that have it
    title TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX pushes_due ON pushes (account, due_at) WHERE due_at IS NOT NULL;

CREATE TABLE leases (
    account BIGINT NOT NULL,
    name TEXT NOT NULL,
    holder TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (account, name)
);

CREATE TABLE replays (
    account BIGINT NOT NULL,
    key TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    reply TEXT NOT NULL,
    PRIMARY KEY (account, key)
);
