-- name: add_schedule
INSERT INTO schedules (account, name, cron, timezone, next_at, spawn, attempts)
VALUES (:account, :name, :cron, :timezone, :next_at, :spawn, :attempts) RETURNING *;

-- name: select_schedules
SELECT * FROM schedules WHERE account = :account
    AND name = :name -- if name
ORDER BY name;

-- name: set_next_time
UPDATE schedules SET next_at = :next_at WHERE account = :account AND name = :name RETURNING *;

-- name: mark_fired
UPDATE schedules SET fired_at = :now, item = :item WHERE account = :account AND name = :name;

-- name: remove_schedule
DELETE FROM schedules WHERE account = :account AND name = :name;

-- name: keep_for_schedule
UPDATE attachments SET schedule = :name WHERE id = :id AND account = :account RETURNING id;

-- name: release_from_schedule
UPDATE attachments SET schedule = NULL WHERE account = :account AND schedule = :name;
