CREATE TABLE schedules (
    account BIGINT NOT NULL REFERENCES accounts,
    name TEXT NOT NULL,
    cron TEXT NOT NULL,
    timezone TEXT NOT NULL,
    next_at DOUBLE PRECISION,            -- It is null while the schedule is paused.
    fired_at DOUBLE PRECISION,
    item BIGINT,                         -- This is the thread that it started last.
    spawn TEXT NOT NULL,                 -- JSON
    attempts TEXT NOT NULL,              -- JSON: the CLI and model of each sibling, if it has any
    PRIMARY KEY (account, name)
);

-- An upload that a schedule names is kept, though no thread has it yet.
ALTER TABLE attachments ADD COLUMN schedule TEXT;
CREATE INDEX attachments_by_schedule ON attachments (account, schedule) WHERE schedule IS NOT NULL;
