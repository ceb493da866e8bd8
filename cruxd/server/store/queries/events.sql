-- name: add
INSERT INTO events (account, project, item, topic, type, actor, recipient, run, at, text)
VALUES (:account, :project, :item, :topic, :type, :actor, :recipient, :run, :now, :text)
RETURNING id;

-- name: of_thread
SELECT id, topic, type, actor, run, at, text FROM events
WHERE item = :item AND type <> 'pushed'
    AND id < :before -- if before
ORDER BY id DESC LIMIT :limit;

-- name: after
SELECT id, topic, project, item, type, actor, run, at, text FROM events
WHERE account = :account AND id > :after
    AND project = :project -- if project
    AND actor <> :actor -- if actor
    AND (recipient = :actor OR topic IN (:items, :activities, :decisions))
ORDER BY id LIMIT :limit;

-- name: messages_after
SELECT id, topic, project, item, type, actor, run, at, text FROM events
WHERE account = :account AND recipient = :actor AND id > :after ORDER BY id LIMIT :limit;

-- name: latest
SELECT coalesce(max(id), 0) AS id FROM events WHERE account = :account;

-- name: first_of_open_threads
SELECT min(id) AS id FROM events WHERE item = (
    SELECT min(id) FROM items WHERE account = :account AND state NOT IN ('done', 'dropped')
        AND project = :project -- if project
);

-- name: present
INSERT INTO presence (account, project, actor, host, seen_at, until)
VALUES (:account, :project, :actor, :host, :now, :until)
ON CONFLICT (account, project, actor) DO UPDATE SET host = :host, seen_at = :now, until = :until
    WHERE presence.until < :stale;

-- name: presence
SELECT project, actor, host, seen_at, until FROM presence WHERE account = :account;
