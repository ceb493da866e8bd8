-- name: add_message
INSERT INTO messages (event, account, item, kind, state, wakes, question)
VALUES (:event, :account, :item, :kind, 'waiting', :wakes, :question);

-- name: waiting_letters
SELECT event AS id, actor AS sender, kind, text, question
FROM messages JOIN events ON events.id = event
WHERE messages.item = :item AND state = 'waiting'
    AND event = :message -- if message
ORDER BY event;

-- name: waking_kinds
SELECT kind FROM messages WHERE item = :item AND state = 'waiting' AND wakes <> 'no';

-- name: brief_run
UPDATE messages SET briefed = :run, wakes = 'no' WHERE item = :item AND state = 'waiting';

-- name: hush
UPDATE messages SET wakes = 'no' WHERE item = :item AND state = 'waiting'
    AND wakes = 'yes' -- if spare_always
;

-- name: mark_heard
UPDATE messages SET state = 'heard'
WHERE item = :item AND account = :account AND state = 'waiting' AND (
    event IN (SELECT CAST(key AS BIGINT) FROM json_each(:heard))
    OR briefed = :briefed -- if briefed
) RETURNING event;

-- name: mail_due
SELECT runs.id AS run, runs.item, event AS message
FROM runs CROSS JOIN messages
WHERE runs.account = :account AND host = :host AND held AND runs.state = 'running'
    AND runs.kind IN ('worker', 'crew') AND cancel IS NULL
    AND messages.item = runs.item AND messages.state = 'waiting'
ORDER BY event;

-- name: said_lately
SELECT type, actor, kind, substr(text, 1, :longest) AS text, length(text) > :longest AS cut
FROM events LEFT JOIN messages ON event = events.id
WHERE events.item = :item AND (state = 'heard' OR (state IS NULL AND type NOT IN (
    'pushed', 'accepted', 'silent', 'claim', 'reopened'
) AND NOT (type = 'spawned' AND actor = 'supervisor')))
ORDER BY events.id DESC LIMIT :limit;

-- name: crew_member_on
SELECT name FROM agents
WHERE account = :account AND item = :item AND kind = 'crew' AND native LIMIT 1;

-- name: add_attachment
INSERT INTO attachments (id, account, at, name, size, data)
VALUES (:id, :account, :now, :name, :size, :data);

-- name: attach
UPDATE attachments SET item = :item, event = :event
WHERE id = :id AND account = :account AND item IS NULL RETURNING id;

-- name: attach_copy
INSERT INTO attachments (id, account, item, event, at, name, size, data)
SELECT :copy, account, :item, :event, at, name, size, data FROM attachments
WHERE id = :id AND account = :account
RETURNING id;

-- name: get_attachment
SELECT id, name, size, data FROM attachments WHERE id = :id AND account = :account;

-- name: attachments_of
SELECT id, name, size, attachments.event, messages.event AS message
FROM attachments LEFT JOIN messages ON messages.event = attachments.event
WHERE attachments.item = :item ORDER BY at, id;

-- name: forget_unattached
DELETE FROM attachments WHERE item IS NULL AND schedule IS NULL AND at < :before AND account = :account;

-- name: last_to_work
SELECT * FROM runs WHERE item = :item AND state = 'ended' AND kind <> 'review' AND host IS NOT NULL
ORDER BY seq DESC LIMIT 1;
