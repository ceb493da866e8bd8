-- name: all_accounts
SELECT * FROM accounts ORDER BY id;

-- name: token_ids
SELECT substr(hash, 1, 12) AS id FROM tokens WHERE account = :owner ORDER BY created_at;

-- name: get_account
SELECT * FROM accounts WHERE id = :account;

-- name: account_named
SELECT id FROM accounts WHERE name = :name;

-- name: add_account
-- The id is chosen here, because PostgreSQL's sequences can skip and the first account must be 1.
INSERT INTO accounts (id, name, silence_minutes, silence_reap, silence_notify, push_urls)
VALUES ((SELECT coalesce(max(id), 0) + 1 FROM accounts), :name, :minutes, :reap, :notify, :push_urls)
RETURNING id;

-- name: set_silence
UPDATE accounts SET silence_minutes = :minutes, silence_reap = :reap, silence_notify = :notify
WHERE id = :account;

-- name: set_push_urls
UPDATE accounts SET push_urls = :push_urls WHERE id = :owner;

-- name: add_token
INSERT INTO tokens (hash, account, role, actor, project, created_at)
VALUES (:hash, :owner, :role, :actor, :project, :now);

-- name: revoke_tokens
DELETE FROM tokens WHERE account = :owner
    AND substr(hash, 1, 12) = :id -- if id
RETURNING hash;

-- name: token_bearer
SELECT account, role, actor, project, NULL AS item, NULL AS run FROM tokens WHERE hash = :hash
UNION ALL
SELECT account, kind, actor, project, item, id FROM runs WHERE token_hash = :hash;

-- name: name_of_agent
-- A name that has tailed a project stays an agent's, or its bounds would lapse between two tails.
SELECT name FROM agents WHERE account = :account AND name = :name
UNION ALL SELECT agent FROM claims WHERE account = :account AND agent = :name
UNION ALL SELECT actor FROM presence WHERE account = :account AND actor = :name AND project <> ''
LIMIT 1;

-- name: kept_reply
SELECT reply FROM replays WHERE account = :account AND key = :key;

-- name: keep_reply
INSERT INTO replays (account, key, at, reply) VALUES (:account, :key, :now, :reply);

-- name: forget_replies
DELETE FROM replays WHERE account = :account AND at < :before;

-- name: hold_lease
INSERT INTO leases (account, name, holder, expires_at) VALUES (:account, :name, :holder, :until)
ON CONFLICT (account, name) DO UPDATE SET holder = :holder, expires_at = :until
    WHERE leases.holder = :holder OR leases.expires_at <= :now
RETURNING holder;

-- name: anything_pending
SELECT 1 AS pending FROM runs WHERE state <> 'ended'
UNION ALL SELECT 1 FROM pushes WHERE due_at IS NOT NULL
UNION ALL SELECT 1 FROM agents WHERE native
UNION ALL SELECT 1 FROM changes WHERE live
UNION ALL SELECT 1 FROM schedules WHERE next_at IS NOT NULL
UNION ALL SELECT 1 FROM pulls WHERE live
UNION ALL SELECT 1 FROM forge_polls
LIMIT 1;
