-- The agent CLI of a run. It is null while the run is queued and leaves the choice to its host.
ALTER TABLE runs ADD COLUMN cli TEXT;
UPDATE runs SET cli = 'claude' WHERE host IS NOT NULL OR resume_run IS NOT NULL;
-- Whether the run may go to a fallback while its own CLI is closed.
ALTER TABLE runs ADD COLUMN movable BOOLEAN NOT NULL DEFAULT FALSE;
-- Its cost was worked out from its tokens. If their price is unknown, caps count the assumed cost.
ALTER TABLE runs ADD COLUMN estimated BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN assumed_usd DOUBLE PRECISION;

-- A host's gate held claude's incident beside its own fields. It now holds a gate for each CLI, so
-- the old object is also nested there, and each of the two models reads the fields that it knows.
UPDATE hosts SET gate = '{"clis":{"claude":' || gate || '},' || substr(gate, 2) WHERE gate <> '{}';

-- Threads that attempt one task share the number of the first of them.
CREATE TABLE siblings (
    item BIGINT PRIMARY KEY REFERENCES items,
    eldest BIGINT NOT NULL
);
CREATE INDEX siblings_by_eldest ON siblings (eldest, item);
