-- name: revoke_lead_tokens
DELETE FROM tokens WHERE account = :account AND role = 'lead' AND actor = :name;

-- name: forget_presence
DELETE FROM presence WHERE account = :account AND project = :project AND actor = :name;

-- name: event_beyond
SELECT id FROM events WHERE account = :account AND project = :project AND id > :after
ORDER BY id LIMIT 1 OFFSET :skip;

-- name: open_threads
SELECT id, state, line AS text, (SELECT slug FROM changes WHERE item = items.id) AS change
FROM items
WHERE account = :account AND project = :project AND state NOT IN ('done', 'dropped')
ORDER BY id LIMIT :limit;

-- name: members
SELECT *, (
    SELECT id FROM runs
    WHERE account = :account AND actor = name AND state <> 'ended' AND kind IN ('lead', 'crew')
) AS run
FROM agents WHERE account = :account
    AND name = :name -- if name
ORDER BY name;

-- name: enlist_member
INSERT INTO agents (account, name, project, kind, role, model, native, host, inbox_at)
VALUES (:account, :name, :project, :kind, :role, :model, :native, :host, :inbox_at)
ON CONFLICT (account, name) DO UPDATE SET project = :project, role = :role, model = :model,
    native = :native, host = :host, failures = 0, retry_at = 0;

-- name: save_member
UPDATE agents SET native = :native, item = :item, inbox_at = :inbox_at, failures = :failures,
    retry_at = :retry_at
WHERE account = :account AND name = :name;

-- name: last_turn
SELECT * FROM runs
WHERE account = :account AND actor = :name AND kind IN ('lead', 'crew') AND host IS NOT NULL
ORDER BY seq DESC LIMIT 1;

-- name: remove_member
DELETE FROM agents WHERE account = :account AND name = :name;

-- name: last_message
SELECT id, actor, at, text FROM events
WHERE account = :account AND recipient = :name AND actor <> :ignoring ORDER BY id DESC LIMIT 1;
