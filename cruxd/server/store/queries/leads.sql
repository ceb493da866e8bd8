-- name: revoke
DELETE FROM tokens WHERE account = :account AND role = 'lead' AND actor = :name;

-- name: forget_presence
DELETE FROM presence WHERE account = :account AND project = :project AND actor = :name;

-- name: event_beyond
SELECT id FROM events WHERE account = :account AND project = :project AND id > :after
ORDER BY id LIMIT 1 OFFSET :skip;

-- name: open_threads
SELECT id, state, line AS text FROM items
WHERE account = :account AND project = :project AND state NOT IN ('done', 'dropped')
ORDER BY id LIMIT :limit;

-- name: count_filing
INSERT INTO filings (account, project, unheard) VALUES (:account, :project, 1)
ON CONFLICT (account, project) DO UPDATE SET unheard = filings.unheard + 1
RETURNING unheard;

-- name: forget_filings
DELETE FROM filings WHERE account = :account AND project = :project;
