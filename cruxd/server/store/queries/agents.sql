-- name: all
SELECT *, (
    SELECT id FROM runs
    WHERE account = :account AND actor = name AND state <> 'ended' AND kind IN ('lead', 'crew')
) AS run
FROM agents WHERE account = :account
    AND name = :name -- if name
ORDER BY name;

-- name: enlist
INSERT INTO agents (account, name, project, kind, role, model, native, host, inbox_at)
VALUES (:account, :name, :project, :kind, :role, :model, :native, :host, :inbox_at)
ON CONFLICT (account, name) DO UPDATE SET project = :project, role = :role, model = :model,
    native = :native, host = :host, failures = 0, retry_at = 0;

-- name: save
UPDATE agents SET native = :native, item = :item, inbox_at = :inbox_at, failures = :failures,
    retry_at = :retry_at
WHERE account = :account AND name = :name;

-- name: last_turn
SELECT * FROM runs
WHERE account = :account AND actor = :name AND kind IN ('lead', 'crew') AND host IS NOT NULL
ORDER BY seq DESC LIMIT 1;

-- name: remove
DELETE FROM agents WHERE account = :account AND name = :name;
