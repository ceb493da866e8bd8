-- A message is an event that its thread's worker must hear. The event holds its sender and text.
CREATE TABLE messages (
    event BIGINT PRIMARY KEY,
    account BIGINT NOT NULL,
    item BIGINT NOT NULL REFERENCES items,
    kind TEXT NOT NULL,                  -- of its sender: human, agent, cruxd or forge
    state TEXT NOT NULL,                 -- waiting or heard
    wakes TEXT NOT NULL,                 -- whether it starts a run: no, yes or always
    briefed TEXT,                        -- the last run whose brief held it
    question TEXT                        -- the need that it answers
);
CREATE INDEX messages_waiting ON messages (item, event) WHERE state = 'waiting';

-- An answer that its worker had yet to hear becomes a waiting message. Needs with the very same
-- answer are paired with their events by counting back from the last of each.
INSERT INTO messages (event, account, item, kind, state, wakes, question)
SELECT events.id, needs.account, needs.item,
    CASE WHEN answered_by LIKE 'lead-%' OR EXISTS (
        SELECT 1 FROM agents WHERE account = needs.account AND name = answered_by
    ) THEN 'agent' ELSE 'human' END,
    'waiting', 'yes', needs.question
FROM needs JOIN events ON events.item = needs.item AND events.type = 'answer'
    AND events.actor = answered_by AND events.text = needs.answer
WHERE needs.state = 'resuming' AND (
    SELECT count(*) FROM events later
    WHERE later.item = events.item AND later.id > events.id AND later.type = 'answer'
        AND later.actor = events.actor AND later.text = events.text
) = (
    SELECT count(*) FROM needs later
    WHERE later.item = needs.item AND later.id > needs.id AND later.state = 'resuming'
        AND later.answered_by = needs.answered_by AND later.answer = needs.answer
);
UPDATE needs SET state = 'closed' WHERE state = 'resuming';

-- A file has no thread between its upload and the request that attaches it.
CREATE TABLE attachments (
    id TEXT PRIMARY KEY,
    account BIGINT NOT NULL,
    item BIGINT REFERENCES items,
    event BIGINT,                        -- the post that it came with
    at DOUBLE PRECISION NOT NULL,
    name TEXT NOT NULL,
    size BIGINT NOT NULL,
    data TEXT NOT NULL                   -- in base64, as it travels
);
CREATE INDEX attachments_by_item ON attachments (item, at);

-- A thread that came from a task file has a fingerprint of that file.
CREATE TABLE task_files (
    item BIGINT PRIMARY KEY REFERENCES items,
    account BIGINT NOT NULL,
    fingerprint TEXT NOT NULL
);
CREATE INDEX task_files_by_fingerprint ON task_files (account, fingerprint, item);

-- While a person has a thread's conversation open, none of its runs starts.
CREATE TABLE takeovers (
    item BIGINT PRIMARY KEY REFERENCES items,
    account BIGINT NOT NULL,
    errand TEXT NOT NULL,                -- its host answers this when the person has left
    actor TEXT NOT NULL
);

ALTER TABLE runs ADD COLUMN live TEXT;   -- JSON: what its host last said that it was doing

-- A run can wait for several threads. `after_item` is the first of them that has yet to report.
ALTER TABLE runs ADD COLUMN after_all TEXT;
UPDATE runs SET after_all = '[' || after_item || ']' WHERE after_item IS NOT NULL;
