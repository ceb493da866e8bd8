-- The runs that no human asked for, since a human last spoke. `spawns` counts some of them.
ALTER TABLE items ADD COLUMN unasked INTEGER NOT NULL DEFAULT 0;
UPDATE items SET unasked = spawns WHERE spawns > 0;

-- `origin` is the run whose budget this one shares, and `crashes` counts resumes after a crash.
ALTER TABLE runs ADD COLUMN origin TEXT;
ALTER TABLE runs ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN not_before DOUBLE PRECISION;
CREATE INDEX runs_pausing ON runs (account, not_before)
    WHERE state = 'queued' AND not_before IS NOT NULL;

-- The project's folder is no git repo, so every worker works in that one folder.
ALTER TABLE offers ADD COLUMN plain BOOLEAN NOT NULL DEFAULT FALSE;
